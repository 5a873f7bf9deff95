"""What a strategy is, and the strategies by the name that `search.method` gives.

    state = strategy.start()
    candidates = strategy.ask(state, Turn(generation=0))
    state = strategy.tell(state, trials)

The loop does the rest: the cache, the races, the finalists, the stopping rules and the checkpoints.
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from numpy.random import Generator

from evo.search.trials import Candidate, Trial
from evo_core.families.interface import Space
from evo_core.randomness import stream

if TYPE_CHECKING:
    from evo.config.settings import SearchSettings

S = TypeVar("S")

STRATEGIES = {
    "evolution": "evo.search.genetic:Genetic",
    "guided": "evo.search.guided:Guided",
    "random": "evo.search.genetic:Random",
    "none": "evo.search.genetic:Plain",
}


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


@dataclass(frozen=True)
class Strategy(ABC, Generic[S]):
    """Chooses the genomes to try. It is pure: it changes no state, and draws only from `rng`.

    Args:
        space: The genomes.
        settings: The section `search` of the config. The stopping rules must not affect any choice.
        seed: The run's seed.
    """

    space: Space[Any]
    settings: "SearchSettings"
    seed: int

    def rng(self, turn: Turn) -> Generator:
        """Return a generation's own random generator, so that no state needs to hold one."""
        return stream(self.seed, "generation", turn.generation)

    @abstractmethod
    def start(self) -> S:
        """Return the state that knows no trial."""

    @abstractmethod
    def ask(self, state: S, turn: Turn) -> list[Candidate]:
        """Return a generation of `settings.population` candidates. One tried before costs nothing."""

    @abstractmethod
    def tell(self, state: S, trials: Sequence[Trial]) -> S:
        """Return the state that also knows these trials. Its size must stay bounded over a long run.

        They come in the candidates' order, each one's first trial and then those of the promoted. A genome
        that was tried before comes as its earlier trial.
        """

    @abstractmethod
    def dump(self, state: S) -> Any:
        """Return a state as JSON values, in which infinity and NaN may stand."""

    @abstractmethod
    def load(self, stored: Any) -> S:
        """Return the state that `dump` wrote, which goes on exactly as the original would."""


def find_strategy(space: Space[Any], settings: "SearchSettings", seed: int) -> Strategy[Any]:
    """Return the strategy that the settings name."""
    kind: type[Strategy[Any]] = resolve_name(STRATEGIES[settings.method])
    return kind(space, settings, seed)
