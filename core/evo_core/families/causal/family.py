"""The family `causal`. It hands each call to the protocol that the preset or the stored bundle names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue

from evo_core.bundle import Bundle
from evo_core.families.causal.deep.family import DeepFamily
from evo_core.families.causal.paper.family import PaperFamily
from evo_core.families.causal.protocol import CausalProtocol
from evo_core.families.causal.shallow.family import ShallowFamily
from evo_core.families.interface import (
    CrossValidation,
    Family,
    Findings,
    Model,
    Prepared,
    Space,
    TableTask,
    Trainer,
)
from evo_core.tabular.metrics import MAXIMISED

if TYPE_CHECKING:
    from evo_core.plots import Topic

# By the `protocol` in their bundles.
PROTOCOLS: dict[str, CausalProtocol] = {
    "shallow": ShallowFamily(),
    "paper": PaperFamily(),
    "deep": DeepFamily(),
}
PRESETS = {name: preset for each in PROTOCOLS.values() for name, preset in each.presets.items()}


def protocol_of(bundle: Bundle) -> CausalProtocol:
    """The protocol that made a bundle."""
    name = bundle.meta.get("protocol") or bundle.meta["parts"][0]["kind"]
    return PROTOCOLS["shallow" if name == "default" else name]


class CausalFamily(Family):
    """Networks in which any column may be an input, an output or unused."""

    presets, maximised = PRESETS, MAXIMISED

    def prepare(self, task: TableTask, given: object = None) -> Prepared:
        by_settings = {p.settings: each for each in PROTOCOLS.values() for p in each.presets.values()}
        protocol = next(by_settings[kind] for kind in type(task.model).__mro__ if kind in by_settings)
        return protocol.prepare(task, given)

    def space(self, search: Bundle) -> Space[Any]:
        return protocol_of(search).space(search)

    def trainer(self, search: Bundle) -> Trainer[Any]:
        return protocol_of(search).trainer(search)

    def cross_validation(self, search: Bundle) -> CrossValidation[Any] | None:
        return protocol_of(search).cross_validation(search)

    def assemble(self, search: Bundle, fitted: Sequence[Bundle]) -> Model:
        return protocol_of(search).assemble(search, fitted)

    def assess(self, model: Any, search: Bundle, test: Bundle) -> dict[str, JsonValue]:
        return protocol_of(search).assess(model, search, test)

    def with_test_rows(self, search: Bundle, test: Bundle) -> Bundle:
        """See `CausalProtocol`."""
        return protocol_of(search).with_test_rows(search, test)

    def load(self, model: Bundle) -> Model:
        return protocol_of(model).load(model)

    def plots(self, findings: Findings) -> Sequence[Topic]:
        return protocol_of(findings.search).plots(findings)
