"""What the search of a function has found: its best trials, their folders, and the table of all."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from evo.running.trials_file import TRIAL_FACTS, gene_column
from evo.search.fronts import layers
from evo.search.result import StopRule
from evo.search.state import key_of
from evo.search.trials import Trial, distinct, rank
from evo_core.bundle import Bundle
from evo_core.families.interface import Space
from evo_core.families.running_trial import unpack

if TYPE_CHECKING:
    import pandas as pd


class Stage(NamedTuple):
    """A stretch of the best trial's training.

    Args:
        start: The budget at which it began, in the units of `max_budget`.
        budget: The budget at which it ended.
        genome: The genome that it was trained with.
    """

    start: float
    budget: float
    genome: Any


@dataclass(frozen=True)
class MinimizeResult:
    """What `minimize` or a `Search` found.

    Args:
        best: The best feasible trial at the full budget; with several objectives, the best in the first
            that no other beats. Its `genome` is an instance of your class, its `fitness` what the objective
            returned, and its `folder` what the objective left in `trial.folder`, if anything.
        pareto_front: With several objectives, the feasible trials that no other beats in all. Each has its
            `scores`.
        trials: Every trial, as `load_trials` gives them.
        generations: How many generations the search took.
        evaluations: How many times the objective was called, not counting any call that a fault repeated.
        stopped_by: The rule that ended the search.
        schedule: How the best trial was trained, stage by stage. In population-based training, the genome
            changes along it.
    """

    best: Trial
    pareto_front: list[Trial]
    trials: "pd.DataFrame" = field(repr=False)
    generations: int
    evaluations: int
    stopped_by: StopRule | None
    schedule: list[Stage] = field(default_factory=list, repr=False)


def pareto_front(trials: Iterable[Trial], space: Space[Any]) -> list[Trial]:
    """Return the whole front of the trials at the full budget. One objective has none."""
    full = distinct(sorted((trial for trial in trials if trial.budget == 1 and trial.scores), key=rank))
    return [replace(trial, genome=space.load(trial.text)) for trial in next(iter(layers(full, space)), [])]


def unpacked(trials: Sequence[Trial], files: Mapping[str, Bundle | None], root: Path | None) -> list[Trial]:
    """Return trials with their files as folders under `root`, or in a folder that lasts while Python runs."""
    names = {key_of(t): f"{t.number}-{key_of(t)[:8]}" for t in trials if files.get(key_of(t))}
    if names and root is None:
        atexit.register(shutil.rmtree, root := Path(tempfile.mkdtemp(prefix="evo-best-")), ignore_errors=True)
    if root is None:
        return list(trials)
    for path in root.glob("*"):  # those of an earlier end of the search
        if re.fullmatch(r"\d+-[0-9a-f]{8}", path.name) and path.name not in names.values():
            shutil.rmtree(path, ignore_errors=True)
    for key, name in names.items():
        if bundle := files[key]:
            unpack(bundle, root / name)
    return [replace(t, folder=root / names[key_of(t)]) if key_of(t) in names else t for t in trials]


def trials_table(trials: Iterable[Trial]) -> "pd.DataFrame":
    """Return trials as `load_trials` gives them."""
    import pandas as pd

    trials = list(trials)
    facts = pd.DataFrame(
        [(t.number, t.generation, t.budget, t.fitness, t.parents, t.failure) for t in trials],
        columns=[name for name in TRIAL_FACTS if name != "scores"],
    )
    scores = pd.DataFrame([dict(enumerate(trial.scores)) for trial in trials]).add_prefix("score_")
    measured = pd.DataFrame([trial.constraints for trial in trials]).add_prefix("constraint_")
    if len(measured.columns):
        measured.insert(0, "feasible", [trial.is_feasible for trial in trials])
    if any(trial.repeat for trial in trials):
        measured.insert(0, "repeat", [trial.repeat for trial in trials])
    measured.insert(0, "seconds", pd.Series([trial.seconds for trial in trials], dtype=float))
    genes = pd.DataFrame([trial.genes for trial in trials]).rename(columns=gene_column)
    measured = measured.rename(columns={name: f"trial.{name}" for name in genes})
    taken = {*facts, *scores, *measured, *genes, "feasible", "repeat"}
    logged = pd.DataFrame([trial.logged for trial in trials])
    logged = logged.rename(columns=lambda name: f"log.{name}" if name in taken else name)
    parts: list[Any] = [
        facts.iloc[:, :4],
        scores,
        facts["parents"],
        measured,
        logged,
        facts["failure"],
        genes,
    ]
    table: pd.DataFrame = pd.concat(parts, axis=1)
    return table
