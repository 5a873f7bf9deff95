"""Scoring for a family that cross-validates: the unit of work is one part of a trial."""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from evo.search.driver import Steps
from evo.search.racing import budgets_of, by_turns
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
    """Train one part of a trial up to each share in turn, perhaps from where a lower rung left it."""

    text: str
    budget: float
    part: int
    shares: tuple[float, ...]
    start: Bundle | None

    def __str__(self) -> str:
        return f"part {self.part} of the genome {self.text}"

    @property
    def kind(self) -> Hashable:
        return Validate, self.budget

    @property
    def trial(self) -> str:
        return cache_key(self.text, self.budget)

    @property
    def key(self) -> str:
        return f"{self.trial}.{self.part}"

    def run(self, host: Host) -> object:
        return host.folds.validate(host.space.load(self.text), self.part, self.shares, self.start)


@dataclass(frozen=True)
class FitMember(WorkerTask[Host]):
    """Fit one member of the final model."""

    job: Any

    def __str__(self) -> str:
        return "the fit of a member of the final model"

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
        self._budgets = budgets_of(settings)
        self._reached: dict[str, dict[int, tuple[float, Bundle]]] = {}  # their parts' shares and results
        self._whole: set[str] = set()  # what the shelf is known to have
        self._selected: tuple[list[str], Selection] | None = None

    def kind(self, genome: Any) -> str:
        return self._folds.kind(genome)

    def review(self, state: State) -> Steps[JsonValue]:
        return (yield from self.serve(self._folds.review(self._standing(state))))

    def amend(self, candidates: Sequence[Candidate], state: State) -> Sequence[Candidate]:
        with one_blas_thread():
            genomes = self._folds.amend([each.genome for each in candidates], self._standing(state))
        parents = [each.parents for each in candidates] + [()] * (len(genomes) - len(candidates))
        return [Candidate(g, self.space.dump(g), of) for g, of in zip(genomes, parents, strict=True)]

    def score(self, candidates: Sequence[Candidate], budget: float) -> Steps[list[Cached]]:
        due = [pair for candidate in candidates for pair in self._due(candidate, budget)]
        results = yield from self.ask([task for task, _ in due], [cost for _, cost in due])
        new = {
            (task.text, task.part): checked("validate", r) for (task, _), r in zip(due, results, strict=True)
        }
        scores = []
        for genome, text, *_ in candidates:
            parts, reached = self._folds.parts(genome, budget), self._reached.get(text, {})
            found: list[Any] = [
                new[text, at] if (text, at) in new else reached[at][1] for at in range(len(parts))
            ]
            scores.append(self._combine(genome, text, budget, found))
            if budget < 1 and scores[-1].failure is None:
                self._reached[text] = {at: (part.share, found[at]) for at, part in enumerate(parts)}
        return scores

    def _due(self, candidate: Candidate, budget: float) -> Iterator[tuple[Validate, float]]:
        """A part always passes through each lower rung's share, so what is at hand changes only the work."""
        budgets = [*(lower for lower in self._budgets if lower < budget), budget]
        rungs = [self._folds.parts(candidate.genome, each) for each in budgets]
        for at, (share, cost) in enumerate(rungs[-1]):
            shares = sorted({parts[at].share for parts in rungs if at < len(parts)})
            done, start = self._reached.get(candidate.text, {}).get(at, (0.0, None))
            done, start = (done, start) if done in shares else (0.0, None)
            if done < share:
                left = tuple(each for each in shares if each > done)
                yield Validate(candidate.text, budget, at, left, start), cost * (1 - done / share)

    def keep(self, kept: Sequence[Trial], trials: Sequence[Trial]) -> tuple[Trial, ...]:
        ranked = sorted(distinct(trial for trial in (*kept, *trials) if trial.is_finite), key=rank)
        chosen = sorted(by_turns(ranked, self.kind)[: self._folds.kept], key=rank)
        new = set(map(key_of, chosen)) - set(map(key_of, kept))
        for trial in trials:
            self._reached.pop(trial.text, None)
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
        trials = [each for each in map(self._validated, state.kept) if each]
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

    def _combine(self, genome: Any, text: str, budget: float, parts: Sequence[Any]) -> Cached:
        for part in parts:
            if not isinstance(part, Bundle):
                return failure(part)
        with one_blas_thread():
            fitness, bundle = self._folds.combine(genome, budget, parts)
        if not math.isfinite(fitness):
            return failure(None)
        self._fresh[cache_key(text, budget)] = bundle
        return Cached(float(fitness))

    def _validated(self, trial: Trial) -> Validated[Any] | None:
        bundle = self._shelf.get(key_of(trial)) or self._fresh.get(key_of(trial))
        return Validated(trial.genome, trial.budget, trial.fitness, bundle) if bundle else None

    def _standing(self, state: State) -> Standing[Any]:
        return Standing(state.generation, state.memory, [trial.genome for trial in state.kept])

    def _recover(self, kept: Sequence[Trial]) -> Steps[None]:
        """Compute again what the shelf has lost."""
        lost = [t for t in kept if key_of(t) not in self._whole and self._shelf.get(key_of(t)) is None]
        for budget in sorted({trial.budget for trial in lost}):
            yield from self.score([Candidate(t.genome, t.text) for t in lost if t.budget == budget], budget)
        for key in map(key_of, lost):
            if bundle := self._fresh.get(key):
                self._shelf.put(key, bundle)
        self._whole = set(map(key_of, kept))
