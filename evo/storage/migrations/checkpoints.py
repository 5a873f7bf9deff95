"""The state in a checkpoint of an older format. That of format 2 only lacks fields that have defaults."""

import math
from typing import Any


def migrated(state: dict[str, Any], version: int) -> dict[str, Any]:
    """Return a checkpoint's state in today's format."""
    return _from_format_1(state) if version == 1 else state


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """It held the genetic algorithm's population, and of each genome only its text and its fitness."""
    for name in ("population", "finalists", "front"):
        state[name] = [[text, fitness, 1.0, 0, 0, [], [], None] for text, fitness in state[name]]
    state["strategy"] = {"members": state.pop("population"), "front": state["front"]}
    state["cache"] = {
        key: [fitness, 0, 0, [], "The score was not finite." if fitness == math.inf else None]
        for key, fitness in state["cache"].items()
    }
    return state | {"unrecorded": state["evaluations"], "active_at": state["generation"]}
