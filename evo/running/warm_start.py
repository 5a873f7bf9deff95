"""Starting a run from known genomes, or from another run's trials."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from evo.config.settings import RunConfig
from evo.running.fingerprint import GENOME, changed
from evo.running.folder import SEARCH, RunFolder
from evo.running.manifest import Manifest, environment
from evo.running.observer import Observer
from evo.search.fronts import best_first
from evo.search.scoring import DIVERGED
from evo.search.trials import Trial, distinct, rank
from evo.storage.formats import FORMAT
from evo_core.bundle import Bundle
from evo_core.errors import UserError, counted
from evo_core.families.interface import Prepared, Space

MOST_HINTS = 1000


def start_bundle(
    initial: Iterable[str], trials: Iterable[Trial] = (), hints: Iterable[Trial] = ()
) -> Bundle | None:
    """Return what a run begins with, in the form that its folder keeps, or None if that is nothing."""
    meta = {"initial": list(dict.fromkeys(initial)), "trials": [trial.dump() for trial in trials]}
    meta["hints"] = [trial.dump() for trial in hints]
    return Bundle({"format": FORMAT, **meta}) if any(meta.values()) else None


class Inheritance(NamedTuple):
    """What a run takes from another."""

    best: list[str]  # genomes that open the search
    trials: list[Trial]  # whose scores still hold
    hints: list[Trial]  # whose scores do not, but may still say where to look


def inherit(
    source: RunFolder,
    config: RunConfig,
    prepared: Prepared,
    space: Space[Any],
    code: Mapping[str, str],
    observer: Observer,
    trust: bool = False,
) -> Inheritance:
    """Return what a run can use of another. With `trust`, a change of the code ends no score."""
    family, _ = source.outline()
    manifest, checkpoint = source.manifest(), source.checkpoints.newest(observer.warn)
    if family != config.family:
        raise UserError(f"The run in {source} is of the family {family!r}, so its genomes are no use here.")
    if not (manifest and checkpoint):
        raise UserError(f"The run in {source} has no trials yet.")
    stored = source.trials(observer.warn)
    if checkpoint.unrecorded or not stored:
        stored += [Trial(None, text, fitness, budget) for text, fitness, budget, *_ in checkpoint.finalists]
    stored = [trial for trial in stored if trial.failure in (None, DIVERGED) and not trial.history]
    if _scores_hold(manifest, prepared, code, trust):
        same = _translated(stored, space, space.equivalent)
        if any(trial.is_finite for trial in same):
            observer.inform(
                f"Starting from {counted(len(same), 'trial')} of {source}, whose scores still hold."
            )
            best = min(same, key=rank)  # at no cost, and a way into a space whose valid genomes are rare
            return Inheritance([best.text] * (best.budget == 1), _renumbered(same), [])

    columns = [name for name, _ in manifest.columns]
    near = _translated(stored, space, lambda text: space.carry_over(text, columns))
    ranked = best_first(distinct(sorted(near, key=rank)), space)
    opening = [trial.text for trial in ranked if trial.is_finite][: config.search.population // 2]
    if not opening:
        raise UserError(f"None of the genomes in {source} fits this run's genes.")
    observer.inform(
        f"Starting from the best {counted(len(opening), 'genome')} of {source}. The data, the settings or "
        "the code differ, so they are scored again."
    )
    texts = {trial.text for trial in ranked[: MOST_HINTS // 2] + ranked[:: 1 + 2 * len(ranked) // MOST_HINTS]}
    hints = [replace(t, parents=()) for t in sorted(near, key=rank, reverse=True) if t.text in texts]
    return Inheritance(opening, [], hints)


def _translated(trials: Iterable[Trial], space: Space[Any], translate: Callable[[str], Any]) -> list[Trial]:
    genomes = ((trial, translate(trial.text)) for trial in trials)
    return [replace(trial, genome=g, text=space.dump(g)) for trial, g in genomes if g is not None]


def _scores_hold(manifest: Manifest, prepared: Prepared, code: Mapping[str, str], trust: bool) -> bool:
    """A score is a function of the genome, the budget, the search's data and the code that computes it."""
    if manifest.checksums[SEARCH] != hashlib.sha256(prepared.search.to_bytes()).hexdigest():
        return False
    return trust or (
        (manifest.format, manifest.environment) == (FORMAT, environment())
        and all(name.startswith(GENOME) for name in changed(manifest.code, code))
    )


def _renumbered(trials: Sequence[Trial]) -> list[Trial]:
    numbers = {trial.number: at for at, trial in enumerate(trials, 1)}
    return [
        replace(
            trial, number=at, generation=0, parents=tuple(numbers[p] for p in trial.parents if p in numbers)
        )
        for at, trial in enumerate(trials, 1)
    ]
