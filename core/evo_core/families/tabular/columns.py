"""The evolution of constructed columns, which goes on between the generations of learners.

A round breeds candidate formulas, screens them in shards against the errors of a quick model, and keeps the
best few if that model then does better on held-out rows. Screening follows OpenFE (Zhang and others, 2023).
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from evo_core.features import candidates, screening
from evo_core.features.formulas import parse
from evo_core.learners.interface import Course
from evo_core.learners.rows import FeatureRows
from evo_core.randomness import stream
from evo_core.tabular.architecture import Architecture
from evo_core.tabular.folds import FoldName
from evo_core.tabular.member import calibrated
from evo_core.tabular.plan import WIDE_EFFORT
from evo_core.tabular.space import Genome, TableSpace
from evo_core.tabular.training import Training
from evo_core.tabular.trial import calibration, heads, row_losses, staged_scores
from evo_core.tasks import Ask, Asking, WorkerTask
from evo_core.types import Floats, Indices, Record

LEAST_ROWS = 2000  # a smaller table gets the obvious columns at most: a search for more would fit its noise
CANDIDATES, SHARD, SHORTLIST, BATCH = 240, 20, 40, 8  # in a round at effort 1
MOST_CANDIDATES, MOST_FORMULAS, MOST_REMEMBERED = 2400, 96, 5000
SCREENED_ROWS = 150_000
FIRST_ROUNDS = 4
# The standard errors by which held-out rows must gain. A bred column was chosen from hundreds.
OBVIOUS_EVIDENCE, BRED_EVIDENCE = 0.5, 2.0
TEXT_EVIDENCE = -2.0  # a text's score has passed its own cross-validation, or it would be constant


class Pool(Record):
    """The columns for new genomes, and what the rounds remember."""

    formulas: tuple[str, ...] = ()
    obvious: int = 0  # so many of them come first; the others were bred
    seen: tuple[str, ...] = ()  # screened already, so not bred again
    rounds: int = 0
    misses: int = 0  # rounds in a row that kept nothing
    effort: float = 0.0  # at the last review


class Tried(NamedTuple):
    losses: Floats  # of each validation row
    # On the first fold: the screened rows' gradients and hessians, and the formulas that say nothing.
    derivatives: tuple[Floats, Floats] | None
    constant: tuple[str, ...] = ()


def _screened(training: Training) -> Indices:
    return training.folds["columns", 0].train[training.sample(("columns", 0), SCREENED_ROWS)]


@dataclass(frozen=True)
class TryColumns(WorkerTask[Any]):
    """Train the quick model on one fold."""

    architecture: Architecture
    fold: int

    def run(self, host: Any) -> Tried | None:
        training: Training = host.folds.training
        name: FoldName = ("columns", self.fold)
        architecture = self.architecture
        data = training.training_set(architecture, name, architecture.sample)
        [model] = training.train(architecture, [data], [Course()], f"columns {self.fold}")
        rows, has_classes = training.folds[name].validation, bool(data.classes)
        stages = sorted({head.stage for head in heads(training.plan, architecture)})
        scores = staged_scores(model, training.validation_rows(architecture.formulas, name), stages)
        if not np.isfinite(scores).all():
            return None
        answers = [calibrated(s, calibration(training, architecture, s, rows), has_classes) for s in scores]
        decode = training.scale(architecture.target_transform).decode
        losses = [row_losses(training, each if has_classes else decode(each), rows) for each in answers]
        best = int(np.sum(losses, axis=1).argmin())
        if self.fold:
            return Tried(losses[best], None)
        data = training.training_set(architecture, name, SCREENED_ROWS)
        scores = staged_scores(model, FeatureRows(data.layout, data.x), stages)[best]
        predicted = calibrated(scores, np.array([1.0 * has_classes]), has_classes).astype(np.float32)
        hessians = predicted * (1 - predicted) if has_classes else np.ones_like(predicted)
        outputs = slice(int(data.classes == 2), None)
        derivatives = (predicted - data.y)[:, outputs].copy(), hessians[:, outputs].copy()
        columns = {
            formula: training.constructed(formula, name).validation for formula in architecture.formulas
        }
        return Tried(losses[best], derivatives, tuple(f for f, x in columns.items() if (x == x[:1]).all()))


@dataclass(frozen=True)
class Screen(WorkerTask[Any]):
    """Say how much of the errors each of some formulas explains. With `most`, choose some that differ."""

    formulas: Sequence[str]
    derivatives: tuple[Floats, Floats]
    most: int = 0

    def __str__(self) -> str:
        return f"the screening of {', '.join(self.formulas)}"

    def run(self, host: Any) -> list[tuple[str, float]]:
        training: Training = host.folds.training
        given = [*map(parse, self.formulas)], training.source, _screened(training), *self.derivatives
        if self.most:
            return [(str(formula), gain) for formula, gain in screening.choose(*given, self.most)]
        return list(zip(self.formulas, screening.screen(*given).tolist(), strict=True))


class ColumnSearch:
    """The driver's side."""

    def __init__(self, space: TableSpace, training: Training) -> None:
        self._space, self._training, self._plan = space, training, training.plan
        self._kinds, self._effort = set(self._plan.settings.features), self._plan.dataset.effort
        self._tried: dict[tuple[str, ...], Tried | None] = {}

    def review(self, pool: Pool, inherited: Sequence[str]) -> Asking[Pool]:
        """The pool for the next generation. `inherited` are the formulas of the best trial so far."""
        is_first, is_raised = not pool.effort, pool.effort != self._effort
        pool = pool.model_copy(update={"effort": self._effort})
        if not (self._kinds and self._plan.has_target):
            return pool
        if is_first:
            obvious = candidates.obvious(self._training.source, self._kinds)
            pool = yield from self._offer(pool, [str(f) for f in obvious if f.kind == "text"], TEXT_EVIDENCE)
            pool = yield from self._offer(
                pool, [str(f) for f in obvious if f.kind != "text"], OBVIOUS_EVIDENCE
            )
            pool = pool.model_copy(update={"obvious": len(pool.formulas)})
        pool = yield from self._offer(pool, inherited, OBVIOUS_EVIDENCE)
        patience = 1 + round(np.log2(max(self._effort, 1)))
        most = min(FIRST_ROUNDS, int(2 * FIRST_ROUNDS * self._effort))
        rounds = most if is_raised or not pool.rounds else most // 2 * (self._effort > 1)
        if is_first and self._effort >= WIDE_EFFORT:  # a cluster would wait; later, trials run meanwhile
            rounds = 0
        for _ in range(rounds if len(self._plan.dataset) >= LEAST_ROWS and self._kinds != {"text"} else 0):
            if pool.misses >= patience or len(pool.formulas) >= MOST_FORMULAS:
                break
            pool = yield from self._breed(pool)
        self._tried = {
            formulas: self._tried[formulas] for formulas in self._tried if formulas == pool.formulas
        }
        return pool

    def deal(self, pool: Pool, genomes: Sequence[Genome], leaders: Sequence[Genome]) -> Iterator[Genome]:
        """Each genome with its columns.

        Those bred for the quick model can hinder another learner. So a third of its genomes go without
        them, until it has trials of both kinds. From then on, all follow its best trial.
        """
        bred, turns = set(pool.formulas[pool.obvious :]), Counter[str]()
        has_bred = defaultdict[str, list[bool]](list)
        for leader in map(self._space.architecture, leaders):
            has_bred[leader.learner].append(not bred.isdisjoint(leader.formulas))
        for genome in genomes:
            turns[name := self._space.architecture(genome).learner] += 1
            gets_bred = has_bred[name][0] if len(set(has_bred[name])) == 2 else turns[name] % 3 != 2
            count = None if gets_bred or self._plan.learners[name].quick else pool.obvious
            yield self._space.with_formulas(genome, pool.formulas[:count])

    def _breed(self, pool: Pool) -> Asking[Pool]:
        rng = stream(self._plan.dataset.seed, "columns", pool.rounds)
        count = min(round(CANDIDATES * self._effort**0.5), MOST_CANDIDATES)
        seen = set(map(parse, (*pool.seen, *pool.formulas)))
        parents = [*map(parse, pool.formulas)]
        bred = [*map(str, candidates.propose(self._training.source, parents, seen, count, rng, self._kinds))]
        batch: list[str] = []
        if bred and (tried := (yield from self._try([pool.formulas]))[0]) and tried.derivatives:
            cost = 4e-7 * SHARD * tried.derivatives[0].size
            shards = [Screen(bred[at : at + SHARD], tried.derivatives) for at in range(0, len(bred), SHARD)]
            gains = _pairs((yield Ask(shards, [cost] * len(shards))))
            best = [
                formula for formula, gain in sorted(gains, key=lambda pair: -pair[1])[:SHORTLIST] if gain > 0
            ]
            if best:
                batch = [
                    formula
                    for formula, _ in _pairs((yield Ask([Screen(best, tried.derivatives, BATCH)], [cost])))
                ]
            # The runners-up may be bred again: they can matter once the errors have changed.
            bred = [formula for formula in bred if formula in batch or formula not in best]
        grown = yield from self._offer(pool, batch, BRED_EVIDENCE)
        misses = 0 if grown.formulas != pool.formulas else pool.misses + 1
        remembered = (*pool.seen, *bred)[-MOST_REMEMBERED:]
        return grown.model_copy(update={"seen": remembered, "rounds": pool.rounds + 1, "misses": misses})

    def _offer(self, pool: Pool, formulas: Sequence[str], evidence: float) -> Asking[Pool]:
        """The pool with these formulas too, if held-out rows gain by so many standard errors."""
        if (grown := tuple(dict.fromkeys([*pool.formulas, *formulas]))) == pool.formulas:
            return pool
        before, after = yield from self._try([pool.formulas, grown])
        if not (before and after) or len(gains := before.losses - after.losses) < 2:
            return pool
        is_confirmed = gains.mean() > evidence * gains.std(ddof=1) / len(gains) ** 0.5
        grown = tuple(each for each in grown if each in pool.formulas or each not in after.constant)
        return pool.model_copy(update={"formulas": grown}) if is_confirmed else pool

    def _try(self, pools: Sequence[tuple[str, ...]]) -> Asking[list[Tried | None]]:
        folds = range(len(self._training.folds.for_columns))
        new = [self._quick(formulas) for formulas in pools if formulas not in self._tried]
        if tasks := [TryColumns(architecture, fold) for architecture in new for fold in folds]:
            results = iter((yield Ask(tasks, [self._plan.seconds(task.architecture) for task in tasks])))
            for architecture in new:
                parts = [next(results) for _ in folds]
                is_whole = all(isinstance(part, Tried) for part in parts)
                losses = np.concatenate([part.losses for part in parts]) if is_whole else None
                self._tried[architecture.formulas] = (
                    None if losses is None else parts[0]._replace(losses=losses)
                )
        return [self._tried[formulas] for formulas in pools]

    def _quick(self, formulas: tuple[str, ...]) -> Architecture:
        """With the same genes for any columns, so that only those differ."""
        offers = [(name, each.quick) for name, each in self._plan.learners.items() if each.quick]
        genome = self._space.start(*offers[0]) if offers else self._space.plain()
        return self._space.architecture(genome).model_copy(update={"formulas": formulas})


def _pairs(results: Sequence[Any]) -> list[tuple[str, float]]:
    """Without the shards that failed."""
    return list(chain.from_iterable(result for result in results if isinstance(result, list)))
