"""Starting a run from known genomes, or from another run's trials."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from evo.config.settings import RunConfig
from evo.running.fingerprint import GENOME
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


def start_bundle(initial: Iterable[str], trials: Iterable[Trial] = ()) -> Bundle | None:
    """Return what a run begins with, in the form that its folder keeps, or None if that is nothing."""
    meta = {"initial": list(dict.fromkeys(initial)), "trials": [trial.dump() for trial in trials]}
    return Bundle({"format": FORMAT, **meta}) if any(meta.values()) else None


def inherit(
    source: RunFolder,
    config: RunConfig,
    prepared: Prepared,
    space: Space[Any],
    code: Mapping[str, str],
    observer: Observer,
) -> tuple[list[str], list[Trial]]:
    """Return another run's best genomes to score again or, if its scores still hold, all its trials."""
    family, _ = source.outline()
    manifest, checkpoint = source.manifest(), source.checkpoints.newest(observer.warn)
    if family != config.family:
        raise UserError(f"The run in {source} is of the family {family!r}, so its genomes are no use here.")
    if not (manifest and checkpoint):
        raise UserError(f"The run in {source} has no trials yet.")
    if [name for name, _ in manifest.columns] != [name for name, _ in prepared.columns]:
        raise UserError(f"The run in {source} had other columns, so its genomes are no use here.")
    stored = source.trials(observer.warn)
    if checkpoint.unrecorded or not stored:
        stored += [Trial(None, text, fitness, budget) for text, fitness, budget, *_ in checkpoint.finalists]
    trials = [trial for trial in _adopted(stored, space) if trial.failure in (None, DIVERGED)]
    if not any(trial.is_finite for trial in trials):
        raise UserError(f"None of the genomes in {source} fits this run's genes.")

    same = [trial for trial in trials if trial.text == space.dump(trial.genome)]
    if same and _scores_hold(manifest, prepared, code):
        observer.inform(f"Starting from {counted(len(same), 'trial')} of {source}, whose scores still hold.")
        return [], _renumbered(same)
    ranked = (
        best_first(distinct(trials), space) if any(t.scores for t in trials) else sorted(trials, key=rank)
    )
    texts = dict.fromkeys(space.dump(trial.genome) for trial in ranked if trial.is_finite)
    best = list(islice(texts, config.search.population // 2))
    observer.inform(
        f"Starting from the best {counted(len(best), 'genome')} of {source}. The data, the settings or the "
        "code differ, so they are scored again."
    )
    return best, []


def _adopted(trials: Iterable[Trial], space: Space[Any]) -> Iterable[Trial]:
    for trial in trials:
        try:
            genome = space.adopt(space.load(trial.text))
        except ValueError:  # the genome's class has changed
            genome = space.convert(trial.text) if hasattr(space, "convert") else None
        if genome is not None:
            yield replace(trial, genome=genome)


def _scores_hold(manifest: Manifest, prepared: Prepared, code: Mapping[str, str]) -> bool:
    """A score is a function of the genome, the budget, the search's data and the code that computes it."""
    return (
        (manifest.format, manifest.environment) == (FORMAT, environment())
        and manifest.checksums[SEARCH] == hashlib.sha256(prepared.search.to_bytes()).hexdigest()
        and all(name.startswith(GENOME) for name in manifest.changed_code(code))
    )


def _renumbered(trials: Sequence[Trial]) -> list[Trial]:
    numbers = {trial.number: at for at, trial in enumerate(trials, 1)}
    return [
        replace(
            trial, number=at, generation=0, parents=tuple(numbers[p] for p in trial.parents if p in numbers)
        )
        for at, trial in enumerate(trials, 1)
    ]
