"""What a search needs to know of a family's genomes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast

from pydantic import BaseModel

from evo_core.types import Record

if TYPE_CHECKING:
    from numpy.random import Generator
    from pydantic import JsonValue

Genome = TypeVar("Genome", bound=BaseModel)


class Axis(NamedTuple):
    """One coordinate of a space, as a surrogate model sees it.

    Args:
        name: The gene's name, dotted if it is nested.
        ordered: Whether near values are alike. If not, the gene is a category: two values are equal or not.
        grid: Every coordinate that occurs, ascending, where they are few.
    """

    name: str
    ordered: bool
    grid: tuple[float, ...] = ()


class Survey(Record):
    """A generation at a glance."""

    diversity: float  # the chance that two genomes differ at a gene, averaged over genes
    traits: dict[str, list[int]]  # counts of whatever the family wants to follow


class Space(Protocol[Genome]):
    """The genomes of one search. Whatever a method returns is valid.

    A space needs `genome`, `sample`, `cross` and `mutate`. Everything else has a default.
    """

    genome: type[Genome]
    second_objective: str | None = None  # what `size` counts, if the search should minimise that too

    @abstractmethod
    def sample(self, rng: Generator) -> Genome:
        """Return a random genome.

        Args:
            rng: The only source of randomness.
        """

    @abstractmethod
    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        """Return a child with genes of both parents.

        Args:
            mother: One parent.
            father: The other.
            rng: The only source of randomness.
        """

    @abstractmethod
    def mutate(self, genome: Genome, rng: Generator) -> Genome:
        """Return a genome that differs a little.

        Args:
            genome: The genome to start from.
            rng: The only source of randomness.
        """

    def initial_genomes(self) -> Sequence[Genome]:
        """Return the genomes that open the first generation. In a race they go straight to the top."""
        return ()

    def plain(self) -> Genome:
        """Return the genome to train when there is no search."""
        return self.initial_genomes()[0]

    def adopt(self, genome: Genome) -> Genome | None:
        """Return the nearest genome of this space to one from another run, or None if there is none.

        Args:
            genome: A genome of the same class, perhaps bred within other ranges.
        """
        return genome

    def carry_over(self, text: str, old_columns: Sequence[str]) -> Genome | None:
        """Return the nearest genome to one of a run with other genes or data, or None if there is none.

        Args:
            text: What that run's space gave as `dump`.
            old_columns: The names of the columns of that run's table.
        """
        try:
            return self.adopt(self.load(text))
        except ValueError:
            return None

    def equivalent(self, text: str) -> Genome | None:
        """Return the genome that means the same as one of another run, so that its score holds, or None.

        Args:
            text: What that run's space gave as `dump`.
        """
        try:
            genome = self.adopt(self.load(text))
        except ValueError:
            return None
        return genome if genome is not None and self.dump(genome) == text else None

    def anchor(self, genomes: Sequence[Genome]) -> None:
        """Take note of valid genomes, from which `sample` can set out if such genomes are rare.

        Args:
            genomes: Those that the run was given.
        """
        return

    @property
    def axes(self) -> Sequence[Axis]:
        """What `coordinates` gives, in order. Without any, guided breeding has nothing to learn from."""
        return ()

    def coordinates(self, genome: Genome) -> Sequence[float]:
        """Return a number for each axis: 0 to 1 if ordered, a code if a category, and NaN if inactive.

        Args:
            genome: The genome to locate.
        """
        return ()

    def move(self, genome: Genome, coordinates: Sequence[float], rng: Generator) -> Genome | None:
        """Return the genome at some coordinates, or None if there is none or the space cannot say.

        Args:
            genome: Gives the genes that the coordinates leave open.
            coordinates: A number for each axis.
            rng: The only source of randomness.
        """
        return None

    def dump(self, genome: Genome) -> str:
        """Return a genome as a line of JSON: its identity, and the form in which it travels and is stored.

        Args:
            genome: The genome to write.
        """
        return genome.model_dump_json()

    def load(self, text: str) -> Genome:
        """Return the genome that `dump` wrote, or raise ValueError.

        Args:
            text: The JSON.
        """
        return self.genome.model_validate_json(text)

    def size(self, genome: Genome) -> int:
        """Return the second objective, such as the number of parameters.

        Args:
            genome: The genome to measure.
        """
        return 0

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        """Return a sortable key that is equal for genomes that train well together, and the expected work.

        Args:
            genome: The genome to train.
        """
        return (), 1.0

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """Return the positions of the genomes that the final model may need.

        Args:
            ranked: Genomes, best first.
        """
        return [0]

    def survey(self, population: Sequence[Genome]) -> Survey:
        """Return a generation's diversity and traits, for the history and the report.

        Args:
            population: The generation's genomes.
        """
        return Survey(diversity=1 - 1 / len(set(map(self.dump, population))), traits={})

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        """Return a genome in the user's terms, for `result.json`.

        Args:
            genome: The genome to describe.
        """
        return genome.model_dump(mode="json")


class _Completed:
    def __init__(self, space: object) -> None:
        self._space = space

    def __getattr__(self, name: str) -> Any:
        if hasattr(self._space, name):
            return getattr(self._space, name)
        default = getattr(Space, name)
        return default.__get__(self) if hasattr(default, "__get__") else default


def with_defaults(space: object) -> Space[Any]:
    """Return a space that has every member of `Space`."""
    return cast(Space[Any], _Completed(space))
