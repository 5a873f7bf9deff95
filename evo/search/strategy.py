"""What a strategy is. The loop does the rest: the cache, the races, the stopping rules and the checkpoints.

state = strategy.start()
candidates = strategy.ask(state, Turn(generation=0))
state = strategy.tell(state, trials)
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from numpy.random import Generator
from pydantic import PrivateAttr

from evo.search.trials import Candidate, Trial
from evo_core.families.interface import Space
from evo_core.randomness import stream
from evo_core.types import Record

if TYPE_CHECKING:
    from evo.search.settings import SearchSettings

S = TypeVar("S")


@dataclass(frozen=True)
class Turn:
    """What the loop knows when it asks for a generation.

    Args:
        generation: How many generations were asked for before this one.
        initial: Genomes that must open this generation. They fit into it.
        pending: Candidates that were asked for and are not yet told, which happens with `search.lag`.
        tried: The texts of the genomes that were scored lately; at least the last thousand trials'.
    """

    generation: int
    initial: Sequence[Candidate] = ()
    pending: Sequence[Candidate] = ()
    tried: Container[str] = ()


class Strategy(Record, ABC, Generic[S]):
    """Chooses the genomes to try. It is pure: it changes no state, and draws only from `rng`.

    It is a pydantic model, whose fields are its own settings in the section `search` of a config.
    """

    ignores: ClassVar[frozenset[str]] = frozenset()  # settings of every search that mean nothing to this one
    most_rungs: ClassVar[int] = 10

    _space: Space[Any] = PrivateAttr()
    _settings: "SearchSettings" = PrivateAttr()
    _seed: int = PrivateAttr()

    def _bound(self, space: Space[Any], settings: "SearchSettings", seed: int) -> Self:
        self._space, self._settings, self._seed = space, settings, seed
        return self

    @property
    def space(self) -> Space[Any]:
        """The genomes, which it can `sample`, `cross` and `mutate`."""
        return self._space

    @property
    def settings(self) -> "SearchSettings":
        """The section `search`, such as `population`. The stopping rules must not affect any choice."""
        return self._settings

    @property
    def seed(self) -> int:
        """The run's seed."""
        return self._seed

    def rng(self, turn: Turn) -> Generator:
        """Return a generation's own random generator, so that no state needs to hold one.

        Args:
            turn: The generation.
        """
        return stream(self.seed, "generation", turn.generation)

    def samples(self, count: int, rng: Generator) -> Iterator[Candidate]:
        """Return random candidates, each made as it is needed.

        Args:
            count: How many.
            rng: The only source of randomness.
        """
        return (Candidate.of(self.space, self.space.sample(rng)) for _ in range(count))

    @abstractmethod
    def start(self) -> S:
        """Return the state that knows no trial."""

    @abstractmethod
    def ask(self, state: S, turn: Turn) -> list[Candidate]:
        """Return a generation of `settings.population` candidates. One tried before costs nothing.

        Args:
            state: What it has been told so far.
            turn: The generation's number, and the genomes that must open it.
        """

    @abstractmethod
    def tell(self, state: S, trials: Sequence[Trial]) -> S:
        """Return the state that also knows these trials. Its size must stay bounded over a long run.

        Args:
            state: What it has been told so far.
            trials: In the candidates' order, each one's first trial and then those of the promoted. A
                genome that was tried before comes as its earlier trial.
        """

    def inform(self, state: S, hints: Sequence[Trial]) -> S:
        """Return a starting state that also knows of another run's trials. By default it ignores them.

        Args:
            state: What `start` gave.
            hints: Trials of another objective or other data, whose scores may only suggest where to look.
        """
        return state

    def dump(self, state: S) -> Any:
        """Return a state as JSON values, in which infinity and NaN may stand. By default it is such.

        Args:
            state: The state to store.
        """
        return state

    def load(self, stored: Any) -> S:
        """Return the state that `dump` wrote, which goes on exactly as the original would.

        Args:
            stored: The JSON values.
        """
        state: S = stored
        return state
