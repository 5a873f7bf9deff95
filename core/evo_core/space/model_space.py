"""Any pydantic model as a search space."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from numpy.random import Generator
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from evo_core.errors import UserError
from evo_core.randomness import stream
from evo_core.space.annotations import Blueprint
from evo_core.space.interface import Genome
from evo_core.space.kinds import nearest
from evo_core.space.space import GENE_MUTATION, BaseSpace
from evo_core.space.structure import Values
from evo_core.space.translation import Translation

SAMPLING_TRIES = 20_000  # so validators may refuse all but about one genome in a thousand
BREEDING_TRIES = 30
WALK = 8  # mutations from a known genome, which stand in for a random one where valid genomes are rare
MOST_MUTATIONS = 2  # on average, beside the one that is certain


class ModelSpace(BaseSpace[Genome]):
    """The valid instances of a pydantic model. `Space` explains the methods.

    Args:
        genome: The model. Its fields' types and bounds are the genes, and its validators the constraints.
        initial: Genomes for the first generation, as instances or as dictionaries.
        genes: Overrides, by dotted path, with `*` for every position in a list. Each is `(low, high)` for a
            number, a tuple of the choices or union members to keep, a dictionary of their weights, a single
            value that fixes the gene, or a `Gene` to use in its place.

    Raises:
        UserError: If a field cannot be searched, or an override or an initial genome does not fit.

    Example:
        >>> from pydantic import BaseModel, Field
        >>> class Genome(BaseModel):
        ...     depth: int = Field(ge=1, le=9)
        ...     dropout: float | None = Field(ge=0, le=0.5)
        >>> space = ModelSpace(Genome, genes={"depth": (1, 3)})
        >>> list(space.genes)
        ['depth', 'dropout?', 'dropout']
        >>> space.plain()
        Genome(depth=2, dropout=0.25)
    """

    def __init__(
        self,
        genome: type[Genome],
        initial: Iterable[Genome | Mapping[str, Any]] = (),
        genes: Mapping[str, Any] | None = None,
    ) -> None:
        if not (isinstance(genome, type) and issubclass(genome, BaseModel)):
            raise UserError(f"A genome's class is a subclass of pydantic.BaseModel, not {genome!r}.")
        self._blueprint = Blueprint(genome, genes or {})
        self.genome, self.genes = genome, self._blueprint.genes
        if not self.genes:
            raise UserError(
                f"{genome.__name__} has no field that can be searched ({', '.join(genome.model_fields)}). "
                "Give numbers both bounds, as in Field(ge=0, le=1)."
            )
        if unsearched := self._blueprint.unsearched:
            warnings.warn(
                f"These fields of {genome.__name__} cannot be searched and keep their defaults: "
                f"{', '.join(unsearched)}. Give them bounds or choices, or mark them Field(frozen=True).",
                stacklevel=2,
            )
        self._varying = {path for path in self.genes if any(len(a.grid) != 1 for a in self._gene_axes[path])}
        self._initial = [self._checked(given) for given in initial]
        self._anchors = self._initial
        self._check_validators()

    def mend(self, genome: Genome, rng: Generator) -> Genome:
        """Override this to repair each new genome, or to cut it down to what can be afforded.

        Args:
            genome: A valid genome, just sampled or bred.
            rng: The only source of randomness that may be used.

        Returns:
            The genome to try in its place.
        """
        return genome

    def near(self, wishes: Mapping[str, Any] | None = None) -> Genome:
        """Return the mended genome that is closest to the wishes, with its other genes in their middles.

        Args:
            wishes: Values for some genes, by path.
        """
        values, rng = {path: gene.middle() for path, gene in self.genes.items()}, stream(0, "near")
        return self._bred(lambda: values | dict(wishes or {}), rng, 1) or self.sample(rng)

    def plain(self) -> Genome:
        return next(iter(self.initial_genomes()), None) or self.near()

    def initial_genomes(self) -> Sequence[Genome]:
        return self._initial

    def adopt(self, genome: Genome) -> Genome | None:
        return self._bred(lambda: self.gene_values(genome), stream(0, "adopt"), 1)

    def carry_over(self, text: str, old_columns: Sequence[str]) -> Genome | None:
        return self.convert(text)

    def convert(self, text: str) -> Genome | None:
        """Return the nearest genome to one of a class with other fields or bounds, or None if there is none.

        Args:
            text: What that class's space gave as `dump`.
        """
        old, values = Translation(self._blueprint.root, json.loads(text)), {}
        for path in old.values.keys() & self.genes.keys():
            with suppress(TypeError):  # a gene has changed its type
                values[path] = nearest(self.genes[path], old.values[path])
        tries = BREEDING_TRIES if old.shares_genes else 0
        return self._bred(lambda: values, stream(0, "carry over", text), tries)

    def equivalent(self, text: str) -> Genome | None:
        with suppress(TypeError, ValueError):
            old = Translation(self._blueprint.root, json.loads(text))
            genome = self.load(to_json(old.values).decode())
            given, now = json.loads(to_json(old.values)), json.loads(self.dump(genome))
            is_within = all(nearest(self.genes[p], v) == v for p, v in self._genes_of(genome).items())
            is_same = all(now.get(path, value) == value for path, value in given.items())
            is_sound = is_within and self.mend(genome, stream(0, "adopt")) == genome
            return genome if old.is_exact and is_same and is_sound else None
        return None

    def anchor(self, genomes: Sequence[Genome]) -> None:
        self._anchors = [*self._initial, *genomes]

    def sample(self, rng: Generator) -> Genome:
        if (genome := self._bred(dict, rng, SAMPLING_TRIES // (200 if self._anchors else 1))) is not None:
            return genome
        if self._anchors:  # valid genomes are too rare to come upon, but some are known
            genome = self._anchors[rng.integers(len(self._anchors))]
            for _ in range(WALK):
                genome = self.mutate(genome, rng)
            return genome
        try:
            return self.mend(self._build({}, rng), rng)
        except ValidationError as error:
            raise UserError(
                f"None of {SAMPLING_TRIES:,} random genomes is a valid {self.genome.__name__} "
                f"({_first(error)}). Narrow the bounds, or give a valid initial genome."
            ) from None

    def cross(self, mother: Genome, father: Genome, rng: Generator) -> Genome:
        # Each gene comes from a parent in which it is active, so a union's member brings its own genes.
        hers, his = self.gene_values(mother), self.gene_values(father)

        def crossed() -> Values:
            values = his | hers
            for path, gene in self.genes.items():
                if path in hers and path in his:
                    if hasattr(gene, "cross"):
                        values[path] = gene.cross(hers[path], his[path], rng)
                    elif rng.random() < 0.5:
                        values[path] = his[path]
            return values

        return self._bred(crossed, rng, BREEDING_TRIES) or mother

    def mutate(self, genome: Genome, rng: Generator) -> Genome:
        before = self.gene_values(genome)
        paths = [path for path in before if path in self._varying]

        def mutated() -> Values:
            chosen = rng.random(len(paths)) < min(GENE_MUTATION, MOST_MUTATIONS / len(paths))
            if not chosen.any():
                chosen[rng.integers(len(paths))] = True
            values = dict(before)
            for at in chosen.nonzero()[0][::-1]:  # a list's items before its length, which moves them
                path = paths[at]
                values[path] = self.genes[path].mutate(before[path], rng)
                if path in self._blueprint.lists:
                    values = _resized(values, self._blueprint.lists[path], before[path], values[path], rng)
            return values

        return self._bred(mutated, rng, BREEDING_TRIES if paths else 0, unlike=before) or genome

    def move(self, genome: Genome, coordinates: Sequence[float], rng: Generator) -> Genome | None:
        return self._bred(lambda: self._values_at(genome, coordinates), rng, 1)

    def gene_values(self, genome: Genome) -> dict[str, Any]:
        values: Values = {}
        self._blueprint.root.read(genome, values)
        return values

    def describe(self, genome: Genome) -> dict[str, Any]:
        try:
            return genome.model_dump(mode="json")
        except (TypeError, ValueError):  # a choice that JSON cannot hold, such as a class
            return dict(json.loads(self.dump(genome)))

    def dump(self, genome: Genome) -> str:
        # Unlike pydantic's JSON, the genes say which member a union holds, and need no aliases.
        return to_json(self.gene_values(genome)).decode()

    def load(self, text: str) -> Genome:
        values, types = json.loads(text), self._blueprint.types

        def source(path: str) -> Any:
            if path in types and path in values:
                return types[path].from_json(values[path])
            return values[path] if path in self.genes else ...

        try:
            for path in values.keys() - self.genes.keys() - types.keys():
                raise KeyError(path)
            genome: Genome = self._blueprint.root.build(source)
        except KeyError as error:
            raise UserError(f"The genome {text} does not fit {self.genome.__name__} at {error}.") from None
        return genome

    def _genes_of(self, genome: Genome) -> Values:
        return {path: value for path, value in self.gene_values(genome).items() if path in self.genes}

    def _build(self, values: Values, rng: Generator) -> Genome:
        """Genes that `values` lacks are sampled, and those out of range are brought in."""

        def source(path: str) -> Any:
            if (gene := self.genes.get(path)) is None:
                return self._blueprint.inherited.get(path, ...)
            return nearest(gene, values[path]) if path in values else gene.sample(rng)

        genome: Genome = self._blueprint.root.build(source)
        return genome

    def _bred(
        self, values: Callable[[], Values], rng: Generator, tries: int, unlike: Values | None = None
    ) -> Genome | None:
        for _ in range(tries):
            try:
                genome = self.mend(self._build(values(), rng), rng)
            except ValidationError:
                continue
            if unlike is None or self.gene_values(genome) != unlike:
                return genome
        return None

    def _checked(self, given: Genome | Mapping[str, Any]) -> Genome:
        try:
            return self.load(self.dump(self.genome.model_validate(given, by_name=True)))
        except ValidationError as error:
            raise UserError(f"The initial genome {given!r} is not valid ({_first(error)}).") from None

    def _check_validators(self) -> None:
        """A genome is validated wherever it arrives, so validating it again must change nothing."""
        rng = stream(0, "check")
        for _ in range(20):
            try:
                genome = self._build({}, rng)
            except ValidationError:
                continue
            try:
                once, twice = (json.loads(self.dump(g)) for g in (genome, self.load(self.dump(genome))))
                changed = [path for path in once if once[path] != twice.get(path)]
            except ValidationError as error:
                changed = [_first(error)]
            if changed:
                raise UserError(
                    f"{self.genome.__name__} changes each time that it is validated ({', '.join(changed)}). "
                    "Convert the value in the objective or in a property, not in a validator."
                )


def _resized(values: Values, path: str, old: int, new: int, rng: Generator) -> Values:
    """Drop random items of the list at `path`, or put in copies of items and gaps for new ones."""
    order: list[int | None] = list(range(old))
    while len(order) > new:
        del order[rng.integers(len(order))]
    while len(order) < new:
        at = int(rng.integers(len(order) + 1))
        order.insert(at, order[max(0, at - 1)] if order and rng.random() < 0.5 else None)
    resized: Values = {}
    for name, value in values.items():
        rest = name.removeprefix(f"{path}.").lstrip("0123456789")
        if name.startswith(f"{path}.") and (position := name[len(path) + 1 : len(name) - len(rest)]):
            resized |= {f"{path}.{at}{rest}": value for at, item in enumerate(order) if item == int(position)}
        else:
            resized[name] = value
    return resized


def _first(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
