"""One search from start to model, apart from where it is stored and where it is computed."""

import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real

from evo.config import RunConfig
from evo.result import Found, HistoryRow, RunResult
from evo.search.driver import Steps
from evo.search.old_genetic import GeneticAlgorithm, is_complete
from evo.search.state import Candidate, Individual, State
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Fitness, Model, Survey, serve
from evo_core.families.registry import find_family
from evo_workers import Failed, Request, TrainerError, Workload


@dataclass(frozen=True)
class Generation:
    state: State
    row: HistoryRow
    survey: Survey
    seconds: float


class Search:
    def __init__(self, config: RunConfig, data: Bundle) -> None:
        self.family, self.settings = find_family(config.family), config.search
        self.space = self.family.space(data)
        self.ga = GeneticAlgorithm(self.space, config.search, config.seed)
        self.workload = Workload(partial(serve, self.family), data)

    def evolve(self, state: State, on_generation: Callable[[Generation], None]) -> Steps[State]:
        deadline = time.monotonic() + (self.settings.time_budget or math.inf)
        while not is_complete(state, self.settings):
            started = time.monotonic()
            candidates = self.ga.ask(state)
            results = yield from self._request("score", self.ga.unscored(state, candidates))
            scores = {text: _as_fitness(result, text) for text, result in results.items()}
            state = self.ga.tell(state, candidates, scores)
            survey = self.space.survey([candidate.genome for candidate in candidates])
            row = _history_row(state, survey, failed=sum(score is None for score in scores.values()))
            on_generation(Generation(state, row, survey, time.monotonic() - started))
            if time.monotonic() >= deadline:
                break
        return state

    def conclude(self, state: State, test: Bundle) -> Steps[tuple[Model, RunResult]]:
        results = yield from self._request("fit", [Candidate(f.genome, f.text) for f in state.finalists])
        fitted = [(f, bundle) for f in state.finalists if isinstance(bundle := results[f.text], Bundle)]
        if not fitted:
            raise UserError(
                f"No model came of {state.evaluations} genomes: each diverged or failed. "
                "Try gentler settings, such as a lower learning rate."
            )
        failed_late = [text for text, result in results.items() if isinstance(result, Failed)]
        model = self.family.assemble(self.workload.data, [bundle for _, bundle in fitted])
        details = self.family.assess(model, self.workload.data, test)
        result = RunResult(
            generations=state.generation,
            evaluations=state.evaluations,
            best=self._found(fitted[0][0]),
            test=details.pop("test"),
            baseline=details.pop("baseline"),
            details=details,
            pareto_front=[self._found(individual) for individual in state.front],
            failed=[json.loads(text) for text in (*state.failed, *failed_late)],
        )
        return model, result

    def _request(self, operation: str, candidates: Sequence[Candidate]) -> Steps[dict[str, object]]:
        if not candidates:
            return {}
        jobs = sorted((*self.space.workload(genome), text) for genome, text in candidates)
        _, costs, texts = zip(*jobs, strict=True)
        results = yield Request(self.workload, operation, texts, costs)
        return dict(zip(texts, results, strict=True))

    def _found(self, individual: Individual) -> Found:
        genome, text, fitness = individual
        size, description = self.space.size(genome), self.space.describe(genome)
        return Found(genome=json.loads(text), fitness=fitness, size=size, description=description)


def _as_fitness(result: object, genome: str) -> Fitness | None:
    if isinstance(result, Failed):
        return None
    if not isinstance(result, float | Real):
        raise TrainerError(f"The trainer scored {genome} as {result!r}, which is not a number.")
    return float(result)


def _history_row(state: State, survey: Survey, failed: int) -> HistoryRow:
    population = state.population
    return HistoryRow(
        generation=state.generation,
        best=state.finalists[0].fitness if state.finalists else math.inf,
        median=population[(len(population) - 1) // 2].fitness,
        diversity=round(survey.diversity, 6),
        evaluations=state.evaluations,
        diverged=sum(math.isinf(individual.fitness) for individual in population),
        failed=failed,
    )
