"""How large a table may be, and what the search leaves out as it grows."""

import math
from dataclasses import dataclass
from typing import Any

from evo_core.errors import UserError, listed
from evo_core.families.interventions.crf import MOST_CELLS, is_summable
from evo_core.families.interventions.dag_posterior import MOST_UNWEIGHTED_VARIABLES
from evo_core.families.interventions.layout import Layout
from evo_core.families.interventions.rows import Levels
from evo_core.families.interventions.settings import InterventionsSettings

MAX_ROWS, MAX_VARIABLES, MAX_UNITS, MAX_CODED_CELLS = 1_000_000, 200, 1024, 50_000_000
MAX_ACTIONS, MAX_REGIMES = 100, 1000
MOST_DAG_VARIABLES = 18
MOST_INDEPENDENT_REGIMES = 64
MOST_MIXTURE_CELLS = 2**25
MOST_CRF_WEIGHTS = 2**21


def check_count(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise UserError(f"The table has {count:,} {what}; the limit is {limit:,}. {fix}")


@dataclass(frozen=True)
class Size:
    levels: Levels
    actions: int
    regimes: int
    rows: int

    def suits_dags(self, parents: int, actions: int) -> bool:
        """Whether tables, weights and counting stay within about a gigabyte and ten seconds."""
        variables = len(self.levels)
        cells = math.prod(sorted(self.levels)[-parents - 1 :])
        sets = sum(math.comb(variables, size) for size in range(parents + 2))
        views = sum(math.comb(self.actions, size) for size in range(actions + 1))
        states = sum(math.comb(self.actions, size) * 2**size for size in range(actions + 1))
        return (
            cells <= 2**15
            and states <= 2**13
            and cells * max(self.regimes, states) <= 2**24
            and variables * sets * views <= 2**24
            and sets * (self.rows + min(self.rows, cells) * (states + self.regimes)) <= 2**31
        )


def narrowed(
    asked: InterventionsSettings, layout: Layout, size: Size, holds_out_regimes: bool
) -> tuple[InterventionsSettings, list[str]]:
    """The settings that this table allows, and a note on each thing that is left out."""
    kinds, poolings = _unfit_kinds(asked, size), _unfit_poolings(layout, size, holds_out_regimes)
    notes = [reason for name, reason in kinds.items() if name in asked.kind]
    notes += [reason for name, reason in poolings.items() if name in asked.pooling]
    settings = asked.model_copy(
        update={
            "kind": tuple(kind for kind in asked.kind if kind not in kinds),
            "pooling": tuple(pooling for pooling in asked.pooling if pooling not in poolings),
        }
    )
    if not settings.pairs:
        causes = " ".join(notes) or "Perfect pooling takes a DAG."
        raise UserError(f"No model is left to search. {causes} Widen model.kind or model.pooling.")
    changes: dict[str, Any] = {}
    for name, (kind, most) in _caps(settings, size).items():
        low, high = getattr(settings, name)
        changes[name] = (min(low, most), min(high, most))
        if high > most and kind in settings.kind:
            notes.append(f"For a table of this size, model.{name} goes up to {most} only.")
    if (1 + size.actions) * sum(size.levels) ** 2 > MOST_CRF_WEIGHTS and True in settings.action_edges:
        changes["action_edges"] = (False,)
        if "crf" in settings.kind:
            notes.append("For a table of this size, a CRF's edges do not depend on the actions.")
    if "crf" in settings.kind and not is_summable(size.levels):
        changes["ensemble"] = 1
        notes.append(
            f"With more than {MOST_CELLS:,} joint states, the CRF is fitted and scored by pseudo-likelihood."
        )
    if settings.edges_over == "dags" and len(size.levels) > MOST_UNWEIGHTED_VARIABLES:
        changes["edges_over"] = "orderings"
        notes.append(f"Past {MOST_UNWEIGHTED_VARIABLES} measurements, model.edges_over is orderings.")
    return settings.model_copy(update=changes), notes


def _unfit_kinds(asked: InterventionsSettings, size: Size) -> dict[str, str]:
    unfit = {}
    if len(size.levels) > MOST_DAG_VARIABLES:
        unfit["dag"] = (
            f"DAGs are left out: there are {len(size.levels)} measurements, and their limit is "
            f"{MOST_DAG_VARIABLES}."
        )
    # A pseudo-likelihood can be compared with its own kind only.
    if not is_summable(size.levels) and set(asked.kind) - {"crf", *unfit}:
        unfit["crf"] = (
            f"The CRF is left out: the measurements have more than {MOST_CELLS:,} joint states. "
            "With model.kind=crf it is fitted by pseudo-likelihood."
        )
    return unfit


def _unfit_poolings(layout: Layout, size: Size, holds_out_regimes: bool) -> dict[str, str]:
    unfit = {}
    if unknown := [action.name for action in layout.actions if action.targets is None]:
        unfit["perfect"] = f"Perfect pooling is left out: data.acts_on has no targets for {listed(unknown)}."
    if holds_out_regimes:
        unfit["independent"] = "Independent pooling is left out: it has no answer for a held-out regime."
    elif size.regimes > MOST_INDEPENDENT_REGIMES:
        unfit["independent"] = (
            f"Independent pooling is left out: there are {size.regimes} regimes, and its limit is "
            f"{MOST_INDEPENDENT_REGIMES}."
        )
    return unfit


def _caps(settings: InterventionsSettings, size: Size) -> dict[str, tuple[str, int]]:
    """For each range: the model that reads it, and its highest affordable value."""
    parents, actions = settings.max_parents[1], settings.max_actions[1]
    while actions > 1 and not size.suits_dags(min(parents, 2), actions):
        actions -= 1
    while parents > 1 and not size.suits_dags(parents, actions):
        parents -= 1
    components = MOST_MIXTURE_CELLS // max(size.rows, size.regimes * sum(size.levels))
    return {
        "max_parents": ("dag", parents),
        "max_actions": ("dag", actions),
        "components": ("mixture", components),
    }
