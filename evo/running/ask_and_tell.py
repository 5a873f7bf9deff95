"""A search whose scores come from elsewhere.

The truth is in two files: `asked.jsonl` has the trials that were handed out, and `trials.csv` those that were
told. The checkpoint only saves work, and lets the commands read the folder as any run's.
"""

import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

from pydantic import BaseModel

from evo.config.settings import RunConfig
from evo.running.findings import MinimizeResult, pareto_front, trials_table
from evo.running.folder import RunFolder
from evo.running.trials_file import TrialsFile
from evo.search.fronts import front_of
from evo.search.scoring import DIVERGED
from evo.search.state import Cached, State
from evo.search.strategies import find_strategy
from evo.search.strategy import Strategy, Turn
from evo.search.trials import Candidate, Trial, rank
from evo.storage.formats import FORMAT, check_format
from evo.storage.store import BusyError, Location, open_store
from evo_core.bundle import Bundle
from evo_core.errors import UserError, advice_as
from evo_core.families.interface import Prepared
from evo_core.families.objective import as_numbers
from evo_core.families.registry import OBJECTIVE
from evo_core.families.running_trial import Logged, checked_constraints, checked_log
from evo_core.space.model_space import ModelSpace
from evo_core.threads import one_blas_thread

ASKED = "asked.jsonl"
PATIENCE = 300.0  # seconds to wait for other processes
MOST_ASKED = 100_000
FRUITLESS_TURNS = 30  # after so many without a new genome, the space counts as used up
Score = float | Sequence[float] | None


@dataclass
class _Books:
    """The folder's content, while it is locked."""

    asks: list[dict[str, Any]]  # each with its `trials`, and how many were `told` by then
    told: list[Trial]  # in the order of telling, with dictionaries as genomes
    state: State

    @property
    def open(self) -> dict[int, Trial]:
        told = {trial.number for trial in self.told}
        return {
            number: Trial(None, text, math.nan, number=number, generation=at, parents=tuple(parents))
            for at, ask in enumerate(self.asks, 1)
            for number, text, parents in ask.get("trials", ())
            if number not in told
        }

    @property
    def last_number(self) -> int:
        issued = self.state.evaluations + self.state.unanswered
        return max([issued, *self.open, *(trial.number for trial in self.told)])


class Search:
    """Ask for genomes, and tell their scores whenever and wherever they come in.

    Each call is stored before it returns, and any number of processes may share the folder. The same calls
    give the same trials, in whatever order the scores between two `ask`s are told.

    Args:
        genome: The search space, as for `minimize`.
        out: A folder or an `s3://` address. If it holds such a search, that goes on. Without one, the
            search lasts as long as this object.
        seed: Decides every random choice. By default the folder's, or 0.
        method: `"guided"`, `"genetic"`, `"random"` or an `evo.Strategy`. By default the folder's, or guided.

    Example:
        >>> from pydantic import BaseModel, Field
        >>> class Recipe(BaseModel):
        ...     heat: float = Field(ge=100, le=250)
        >>> search = Search(Recipe, out="runs/oven")
        >>> _ = search.add(Recipe(heat=200), 20.0)
        >>> for _ in range(5):
        ...     for trial in search.ask(4):
        ...         search.tell(trial.number, abs(trial.genome.heat - 180))
        >>> round(search.result().best.genome.heat, -1)
        180.0
    """

    @advice_as("keyword")
    def __init__(
        self,
        genome: type[BaseModel],
        out: Location | None = None,
        *,
        seed: int | None = None,
        method: str | Strategy[Any] | None = None,
    ) -> None:
        self._space = ModelSpace(genome)
        self._temporary = tempfile.TemporaryDirectory(prefix="evo-search-") if out is None else None
        self._folder = RunFolder(open_store(self._temporary.name if self._temporary else str(out)))
        search = {"method": method or "guided", "generations": 10_000_000}
        self._config = RunConfig(
            family=OBJECTIVE, seed=seed or 0, search=search, execution={"backend": "local"}
        )
        if self._config.search.method in ("pbt", "none"):
            raise UserError(f"A Search cannot use the method {method!r}.")
        store = self._folder.store
        if (names := store.names()) and ASKED not in names:
            raise UserError(f"{store} holds something other than an evo.Search. Choose another `out`.")
        with self._locked():
            if store.read(ASKED) is None:
                store.write(ASKED, b"")
            if self._folder.manifest() is None and not self._folder.checkpoints.exist():
                self._folder.create(self._config, Prepared(Bundle({"told": True}), Bundle({})), {})
            wanted, self._config = self._config, self._folder.config()
            if seed is not None and seed != self._config.seed:
                raise UserError(f"The search in {store} has the seed {self._config.seed}, not {seed}.")
            stored = self._config.search
            if method and (wanted.search.method, wanted.search.own) != (stored.method, stored.own):
                raise UserError(f"The search in {store} has the method {stored.method!r} with {stored.own}.")
            books = self._read()
            for trial in (*books.told, *books.open.values()):
                self._loaded(trial)

    def ask(self, count: int = 1) -> list[Trial]:
        """Return new trials, each with its `number` and its `genome`.

        They differ from all that were asked for before, so there are fewer if the space is used up.

        Args:
            count: How many.
        """
        if not hasattr(count, "__index__") or not 1 <= count <= MOST_ASKED:
            raise UserError(f"Ask for 1 to {MOST_ASKED:,} trials, not {count!r}.")
        with self._locked():
            books = self._read()
            ask: dict[str, Any] = {"format": FORMAT, "count": int(count), "told": len(books.told)}
            books.asks.append(ask)
            state = self._learned(books)
            ask["turn"], chosen, ask["repeated"] = self._breed(books, state, count)
            ask["trials"] = [[n, c.text, c.parents] for n, c in enumerate(chosen, books.last_number + 1)]
            self._folder.store.write(ASKED, "".join(json.dumps(each) + "\n" for each in books.asks).encode())
            books.state = replace(books.state, strategy=state, memory=len(books.asks))
            self._save(books)
            waiting = books.open
            return [self._loaded(waiting[number]) for number, *_ in ask["trials"]]

    def tell(
        self,
        number: int,
        score: Score,
        *,
        constraints: Mapping[str, float] | None = None,
        log: Mapping[str, Logged] | None = None,
    ) -> None:
        """Give a trial's score. Telling the same again does nothing, so a job may safely be retried.

        Args:
            number: The trial's `number`.
            score: A number, of which lower is better, or several. None or NaN says that the trial failed.
            constraints: Measured constraints, by name. Each is met at 0 or below.
            log: Further columns for the table of trials.
        """
        with self._locked():
            books = self._read()
            outcome = _outcome(score, constraints, log, books.told)
            if earlier := next((trial for trial in books.told if trial.number == number), None):
                if replace(earlier, **outcome) != earlier:
                    raise UserError(
                        f"Trial {number} was told already, as {earlier.scores or earlier.fitness}."
                    )
            elif (trial := books.open.get(number)) is None:
                raise UserError(f"No trial with the number {number!r:.40} was asked for in {self._folder}.")
            else:
                self._record(books, replace(trial, **outcome))

    def add(
        self,
        genome: BaseModel | Mapping[str, Any],
        score: Score,
        *,
        constraints: Mapping[str, float] | None = None,
        log: Mapping[str, Logged] | None = None,
    ) -> int:
        """Return the trial's number for a result that was had before. Adding the same again does nothing.

        Args:
            genome: An instance of the genome's class, or a dictionary.
            score: As for `tell`.
            constraints: As for `tell`.
            log: As for `tell`.
        """
        text = self._space.dump(ModelSpace(self._space.genome, [genome]).initial_genomes()[0])
        with self._locked():
            books = self._read()
            outcome = _outcome(score, constraints, log, books.told)
            for earlier in books.told:
                if earlier.text == text and replace(earlier, **outcome) == earlier:
                    return earlier.number
            self._record(books, trial := Trial(None, text, number=books.last_number + 1, **outcome))
            return trial.number

    def pending(self) -> list[Trial]:
        """Return the trials that were asked for and not yet told, such as those of a process that died."""
        with self._locked():
            return list(map(self._loaded, self._read().open.values()))

    def result(self) -> MinimizeResult:
        """Return what has been found so far, as `minimize` does."""
        with self._locked():
            books = self._read()
        trials = sorted(books.told, key=lambda trial: trial.number)
        if not (feasible := [trial for trial in trials if trial.is_feasible]):
            raise UserError(f"Of the {len(trials)} trials told so far, none is finite and feasible.")
        best, front = self._loaded(min(feasible, key=rank)), pareto_front(feasible, self._space)
        return MinimizeResult(best, front, trials_table(trials), len(books.asks), len(trials), None)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        deadline = time.monotonic() + PATIENCE
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(self._folder.store.locked())
                    break
                except BusyError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
            yield

    def _strategy(self, count: int = 2) -> Strategy[Any]:
        settings = self._config.search.model_copy(update={"population": max(2, int(count))})
        return find_strategy(self._space, settings, self._config.seed)

    def _read(self) -> _Books:
        asks, where = [], f"{self._folder}/{ASKED}"
        for line in (self._folder.store.read(ASKED) or b"").splitlines():
            try:
                asks.append(dict(json.loads(line)))
            except (ValueError, TypeError):
                raise UserError(f"{where} is damaged at line {len(asks) + 1}. Restore it.") from None
            check_format(asks[-1].get("format"), where)
        state = State()
        if checkpoint := self._folder.checkpoints.newest(lambda warning: None):
            with suppress(UserError):  # `_loaded` says what no longer fits
                state = checkpoint.restore(self._strategy())
        return _Books(asks, list(TrialsFile(self._folder.store).read()), state)

    def _loaded(self, trial: Trial) -> Trial:
        try:
            return replace(trial, genome=self._space.load(trial.text))
        except ValueError as error:
            raise UserError(
                f"Trial {trial.number} in {self._folder} does not fit today's genome class. Restore that, or "
                f"`add` the results to a new search. {error}"
            ) from None

    def _learned(self, books: _Books) -> Any:
        """The strategy's state at the last ask. Asks that the checkpoint has missed are replayed."""
        known = cast(int, books.state.memory or 0)
        state = books.state.strategy if known else self._strategy().start()
        for before, ask in list(pairwise([{"told": 0, "repeated": []}, *books.asks]))[known:]:
            if new := books.told[before["told"] : ask["told"]]:
                # What it proposed a second time comes as its earlier trial.
                new += [trial for trial in books.told[: before["told"]] if trial.text in before["repeated"]]
                with one_blas_thread():
                    trials = sorted(map(self._loaded, new), key=lambda trial: trial.number)
                    state = self._strategy(ask["count"]).tell(state, trials)
        return state

    def _breed(self, books: _Books, state: Any, count: int) -> tuple[int, list[Candidate], list[str]]:
        """The next turn, the new candidates, and the texts of the told ones that were proposed again."""
        strategy = self._strategy(count)
        waiting = [Candidate(t.genome, t.text, t.parents) for t in map(self._loaded, books.open.values())]
        told = {trial.text for trial in books.told}
        self._space.anchor([self._loaded(trial).genome for trial in sorted(books.told, key=rank)[:16]])
        taken, chosen, repeated = told | {each.text for each in waiting}, list[Candidate](), set()
        turn = fruitful = max(ask.get("turn", 0) for ask in books.asks)
        while len(chosen) < count and turn - fruitful < FRUITLESS_TURNS:
            with one_blas_thread():
                proposed = strategy.ask(state, Turn(turn, (), [*waiting, *chosen], taken))
            turn += 1
            for candidate in proposed:
                if candidate.text in told:
                    repeated.add(candidate.text)
                elif candidate.text not in taken and len(chosen) < count:
                    chosen.append(candidate)
                    taken.add(candidate.text)
                    fruitful = turn
        return turn, chosen, sorted(repeated)

    def _record(self, books: _Books, trial: Trial) -> None:
        TrialsFile(self._folder.store).rewind(list(self._space.genes), then=[trial])
        books.told.append(trial)
        self._save(books)

    def _save(self, books: _Books) -> None:
        strategy, feasible = self._strategy(), sorted((t for t in books.told if t.is_feasible), key=rank)
        state = replace(
            books.state,
            strategy=books.state.strategy if books.state.memory else strategy.start(),
            finalists=tuple(feasible[:1]),
            front=front_of(feasible, self._space),
            evaluations=len(books.told),
            unanswered=books.last_number - len(books.told),
        )
        self._folder.checkpoints.save(state, strategy, keep=1)


def _outcome(
    score: Score,
    constraints: Mapping[str, float] | None,
    log: Mapping[str, Logged] | None,
    told: Sequence[Trial],
) -> dict[str, Any]:
    """The fields that a score gives a trial."""
    if not (scores := [math.nan] if score is None else as_numbers(score)):
        raise UserError(f"A score is a number, several numbers or None, not {score!r:.80}.")
    outcome = Cached(math.inf, failure=DIVERGED)
    if all(map(math.isfinite, scores)):
        if (usual := next((len(t.scores) or 1 for t in told if t.is_finite), len(scores))) != len(scores):
            raise UserError(f"This score has {len(scores)} numbers, and the earlier ones have {usual}.")
        outcome = Cached(scores[0], scores=tuple(scores) if len(scores) > 1 else ())
    outcome = outcome.measured(checked_constraints(dict(constraints or {})), checked_log(dict(log or {})))
    return {name: value for name, value in outcome._asdict().items() if name not in ("number", "generation")}
