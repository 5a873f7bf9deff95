"""The state in a checkpoint of an older format."""

import json
import math
from typing import Any

from evo.storage.migrations.tables import upgrade_genes


def migrated(state: dict[str, Any], version: int) -> dict[str, Any]:
    """Return a checkpoint's state in today's format."""
    if version >= 3:
        return state
    state = _from_format_1(state) if version == 1 else json.loads(upgrade_genes(json.dumps(state)))
    # Only the default preset kept predictions. The others' are computed when they are needed.
    return state | {"kept": state.get("kept") or state["finalists"]}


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
