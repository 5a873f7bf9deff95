"""Starting a run from known genomes, or from another run's trials."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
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

MOST_HINTS = 500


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
    stored = [trial for trial in stored if trial.failure in (None, DIVERGED)]
    if not source.is_refit() and _scores_hold(manifest, prepared, code, trust):
        is_stepwise = "pbt" in (source.outline()[1].method, config.search.method)
        usable = [
            t for t in stored if (config.search.noisy or not t.repeat) and not (is_stepwise and t.budget < 1)
        ]
        same = _equivalents(usable, space)
        if any(trial.is_finite and trial.budget == 1 for trial in same) or (
            same and len(same) == len(stored)
        ):
            observer.inform(
                f"Starting from {counted(len(same), 'trial')} of {source}, whose scores still hold."
            )
            # It costs nothing, and is a way into a space whose valid genomes are rare.
            plain = [trial for trial in same if trial.budget == 1 and not (trial.history or trial.repeat)]
            return Inheritance([t.text for t in sorted(plain, key=rank)[:1]], _renumbered(same), [])

    columns = [name for name, _ in manifest.columns]
    near = [
        Trial(genome, space.dump(genome), t.fitness, t.budget, scores=t.scores, constraints=t.constraints)
        for t in _telling(stored)
        if (genome := space.carry_over(t.text, columns)) is not None
    ]
    ranked = best_first(distinct(near), space)
    opening = [trial.text for trial in ranked if trial.is_finite][: config.search.population // 2]
    if not opening:
        raise UserError(f"None of the genomes in {source} fits this run's genes.")
    observer.inform(
        f"Starting from the best {counted(len(opening), 'genome')} of {source}. The data, the settings or "
        "the code differ, so they are scored again."
    )
    return Inheritance(opening, [], near[::-1])  # of two that are now one genome, the later counts


def _telling(trials: Sequence[Trial]) -> list[Trial]:
    """The best trials first, and then an even sample of the rest."""
    ranked = sorted(trials, key=rank)
    return ranked[:MOST_HINTS] + ranked[MOST_HINTS :: 1 + len(ranked) // MOST_HINTS]


def _equivalents(trials: Iterable[Trial], space: Space[Any]) -> list[Trial]:
    """A trial's files are found by its texts, so one that has any must keep those."""
    same = []
    for trial in trials:
        texts = [trial.text, *(text for text, _ in trial.history)]
        genomes = [space.equivalent(text) for text in texts]
        if all(genome is not None for genome in genomes):
            now = list(map(space.dump, genomes))
            if now == texts or not (trial.has_files or trial.history):
                same.append(replace(trial, genome=genomes[0], text=now[0]))
    return same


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
