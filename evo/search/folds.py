"""Scoring for a family that cross-validates: the unit of work is one part of a trial."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pydantic import JsonValue

from evo.search.driver import Steps
from evo.search.racing import by_turns
from evo.search.scoring import Scorer, checked, failure
from evo.search.settings import SearchSettings
from evo.search.shelf import Shelf
from evo.search.state import Cached, State, cache_key, key_of
from evo.search.trials import Candidate, Trial, distinct, rank
from evo_core.bundle import Bundle
from evo_core.families.interface import CrossValidation, Family, Model, Selection, Space, Validated
from evo_core.families.serving import Host
from evo_core.families.training import Standing
from evo_core.tasks import WorkerTask
from evo_core.threads import one_blas_thread


@dataclass(frozen=True)
class Validate(WorkerTask[Host]):
    """Train one part of a trial."""

    text: str
    budget: float
    part: int

    def __str__(self) -> str:
        return f"part {self.part} of the genome {self.text}"

    @property
    def kind(self) -> Hashable:
        return Validate, self.budget

    @property
    def trial(self) -> str:
        return cache_key(self.text, self.budget)

    def run(self, host: Host) -> object:
        return host.folds.validate(host.space.load(self.text), self.budget, self.part)


@dataclass(frozen=True)
class FitMember(WorkerTask[Host]):
    """Fit one member of the final model."""

    job: str

    def __str__(self) -> str:
        return f"the fit of {self.job}"

    def run(self, host: Host) -> object:
        return host.folds.fit(self.job)


class FoldScorer(Scorer):
    """Keeps the out-of-fold predictions of the best trials on the shelf."""

    fit_factor = 1.0

    def __init__(
        self,
        family: Family,
        space: Space[Any],
        data: Bundle,
        settings: SearchSettings,
        folds: CrossValidation[Any],
        shelf: Shelf,
    ) -> None:
        super().__init__(family, space, data, settings)
        self._folds, self._shelf = folds, shelf
        self._fresh: dict[str, Bundle] = {}  # of the generations under way
        self._whole: set[str] = set()  # what the shelf is known to have
        self._selected: tuple[list[str], Selection] | None = None

    def kind(self, genome: Any) -> str:
        return self._folds.kind(genome)

    def review(self, state: State) -> Steps[JsonValue]:
        yield from self._recover(state.kept)
        return (yield from self.serve(self._folds.review(self._standing(state))))

    def amend(self, candidates: Sequence[Candidate], state: State) -> Sequence[Candidate]:
        with one_blas_thread():
            genomes = self._folds.amend([each.genome for each in candidates], self._standing(state))
        parents = [each.parents for each in candidates] + [()] * (len(genomes) - len(candidates))
        return [Candidate(g, self.space.dump(g), of) for g, of in zip(genomes, parents, strict=True)]

    def merits(self, state: State, trials: Sequence[Trial]) -> Sequence[float]:
        # Only the new: whether an earlier trial's predictions are at hand depends on timing.
        new = [t for t in trials if t.generation == state.generation + 1 and key_of(t) in self._fresh]
        validated = [Validated(t.genome, t.budget, t.fitness, self._fresh[key_of(t)]) for t in new]
        with one_blas_thread():
            merits = self._folds.merits(self._standing(state), validated)
        by_key = dict(zip(map(key_of, new), merits, strict=True))
        return [by_key.get(key_of(trial), trial.fitness) for trial in trials]

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        parts = [self._folds.parts(candidate.genome, budget) for candidate in candidates]
        tasks = [
            Validate(candidate.text, budget, part)
            for candidate, own in zip(candidates, parts, strict=True)
            for part in range(len(own))
        ]
        costs = [cost for own in parts for cost in own]
        results = iter((yield from self.ask(tasks, costs)))
        return [
            self._combine(
                candidate, budget, [checked("validate", part) for part in islice(results, len(own))]
            )
            for candidate, own in zip(candidates, parts, strict=True)
        ]

    def keep(self, kept: Sequence[Trial], trials: Sequence[Trial]) -> tuple[Trial, ...]:
        ranked = sorted(distinct(trial for trial in (*kept, *trials) if trial.is_finite), key=rank)
        chosen = sorted(by_turns(ranked, self.kind)[: self._folds.kept], key=rank)
        new = set(map(key_of, chosen)) - set(map(key_of, kept))
        for key in map(key_of, trials):
            if (bundle := self._fresh.pop(key, None)) and key in new:
                self._shelf.put(key, bundle)
                self._whole.add(key)
        return tuple(chosen)

    def select(self, state: State) -> Steps[Selection]:
        keys = [key_of(trial) for trial in state.kept]
        if self._selected and self._selected[0] == keys:
            return self._selected[1]
        yield from self._recover(state.kept)
        trials = self._standing(state).kept()
        with one_blas_thread():
            self._selected = keys, self._folds.select(trials) if trials else Selection([], [], Bundle({}))
        return self._selected[1]

    def fit(self, selection: Selection) -> Steps[None]:
        costs = dict(zip(selection.jobs, selection.costs, strict=True))
        jobs = [job for job in costs if job not in self.fitted]
        results = yield from self.ask(list(map(FitMember, jobs)), [costs[job] for job in jobs])
        self._note_fits(selection, jobs, results)

    def assemble(self, selection: Selection, fitted: Sequence[Bundle | None]) -> Model:
        with one_blas_thread():
            return self._folds.assemble(selection, fitted)

    def _combine(self, candidate: Candidate, budget: float, parts: Sequence[Any]) -> Cached:
        for part in parts:
            if not isinstance(part, Bundle):
                return failure(part)
        with one_blas_thread():
            fitness, bundle = self._folds.combine(candidate.genome, budget, parts)
        if not math.isfinite(fitness):
            return failure(None)
        self._fresh[cache_key(candidate.text, budget)] = bundle
        return Cached(float(fitness))

    def _validated(self, trial: Trial) -> Validated[Any] | None:
        bundle = self._shelf.get(key_of(trial)) or self._fresh.get(key_of(trial))
        return bundle and Validated(trial.genome, trial.budget, trial.fitness, bundle)

    def _standing(self, state: State) -> Standing[Any]:
        def kept() -> list[Validated[Any]]:
            return [each for each in map(self._validated, state.kept) if each]

        return Standing(state.generation, state.memory, kept)

    def _recover(self, kept: Sequence[Trial]) -> Steps[None]:
        """Compute again what the shelf has lost."""
        lost = [t for t in kept if key_of(t) not in self._whole and self._shelf.get(key_of(t)) is None]
        for budget in sorted({trial.budget for trial in lost}):
            yield from self.score([Candidate(t.genome, t.text) for t in lost if t.budget == budget], budget)
        for key in map(key_of, lost):
            if bundle := self._fresh.get(key):
                self._shelf.put(key, bundle)
        self._whole = set(map(key_of, kept))
