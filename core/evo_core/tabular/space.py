"""The genomes of a table's search: a learner with its genes, the roles, and the target's transform."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, reduce
from operator import or_
from typing import Any, ClassVar, cast

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel, Field, JsonValue, create_model

from evo_core.data.schema import Schema
from evo_core.errors import UserError
from evo_core.features.formulas import parse
from evo_core.learners import roles as letters
from evo_core.learners.interface import Learner
from evo_core.learners.roles import ALL_ROLES, INPUT, OPPOSITE, OUTPUT, ROLES, UNUSED, Letters, plain_role
from evo_core.space.interface import Survey
from evo_core.space.model_space import ModelSpace
from evo_core.tabular.architecture import Architecture
from evo_core.tabular.plan import INITIAL_GENOMES, Plan
from evo_core.tabular.settings import TargetTransform
from evo_core.types import Record

SEPARATOR = "\t"  # between formulas


class Genome(Record):
    """What every learner's genomes have. A field that is not searched is written only when it is set."""

    learners: ClassVar[Mapping[str, type[BaseModel]]]

    roles: str = Field("", frozen=True)  # a letter for each feature; empty for the plain ones
    sides: str = Field("", frozen=True)  # and for each target
    target_transform: TargetTransform = Field("none", frozen=True)
    formulas: str = Field("", frozen=True)
    sample: int = Field(0, frozen=True)


@cache
def genome_class(
    learners: tuple[tuple[str, type[BaseModel]], ...], searched: tuple[str, ...]
) -> type[Genome]:
    """One learner's genes lie beside the roles. Those of several lie under `learner`, each by its name."""
    fields: dict[str, Any] = {name: (Genome.model_fields[name].annotation, ...) for name in searched}
    members = {name: create_model(name, __base__=genes) for name, genes in learners}
    bases: tuple[type[BaseModel], ...] = (Genome,)
    if len(members) > 1:
        fields["learner"] = (reduce(or_, members.values()), ...)
    elif taken := set(learners[0][1].model_fields) & set(Genome.model_fields):
        raise UserError(f"The learner {learners[0][0]!r} needs another name for its gene {taken.pop()!r}.")
    else:
        bases = (learners[0][1], Genome)
    made = cast(type[Genome], create_model("Genome", __base__=bases, **fields))
    made.learners = members
    return made


class TableSpace(ModelSpace[Genome]):
    """The genomes that a dataset's settings allow and its effort affords."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.schema, settings = plan, plan.dataset.encoded.schema, plan.settings
        self._fixed = letters.fixed_structure(settings, self.schema)
        self._sides = {"forward": OUTPUT, "backward": INPUT}.get(settings.direction or "", OUTPUT + INPUT)
        features, targets = len(self.schema.features), len(self.schema.targets)
        self._plain = self._fixed or (plain_role(self._sides[0]) * features, self._sides[0] * targets)
        genes: dict[str, Any] = self._role_genes()
        if len(settings.target_transform or ()) > 1:
            genes["target_transform"] = settings.target_transform
        kind = genome_class(tuple((name, each.genes) for name, each in plan.learners.items()), tuple(genes))
        if len(plan.learners) > 1:
            genes["learner"] = {name: learner.share() for name, learner in plan.learners.items()}
        for name, learner in plan.learners.items():
            genes |= self._under(name, learner.ranges())
        super().__init__(kind, genes=genes)
        if settings.pareto:
            self.second_objective = "columns" if self._parameters(self.plain()) is None else "parameters"

    def _role_genes(self) -> dict[str, Letters]:
        (roles, sides), pareto, learners = self._plain, self.plan.settings.pareto, self.plan.learners.values()
        counts_columns = pareto and all(type(each).parameters is Learner.parameters for each in learners)
        if self._fixed or not sides or not (counts_columns or any(each.has_roles for each in learners)):
            return {}
        alphabet = roles[0] + (UNUSED if pareto else ALL_ROLES.replace(roles[0], ""))
        return {
            "roles": Letters(roles, alphabet, 1 if pareto else 0.2),
            "sides": Letters(sides, self._sides, 0.2),
        }

    def _under(self, learner: str, genes: Mapping[str, Any]) -> dict[str, Any]:
        """A learner's genes by their paths in the genome."""
        prefix = f"learner.{learner}." * (len(self.plan.learners) > 1)
        return {prefix + name: gene for name, gene in genes.items()}

    def load(self, text: str) -> Genome:
        if len(self.plan.learners) == 1 and '"learner"' in text:  # it is written as one among several
            genes = json.loads(text)
            prefix = f"learner.{genes.pop('learner')}."
            text = json.dumps({path.removeprefix(prefix): value for path, value in genes.items()})
        return super().load(text)

    def architecture(self, genome: Genome) -> Architecture:
        own = getattr(genome, "learner", genome)
        name = next(iter(genome.learners)) if own is genome else type(own).__name__
        return Architecture(
            learner=name,
            genes=own.model_dump_json(include=set(genome.learners[name].model_fields)),
            roles=genome.roles or self._plain[0],
            sides=genome.sides or self._plain[1],
            target_transform=genome.target_transform,
            formulas=tuple(filter(None, genome.formulas.split(SEPARATOR))),
            sample=genome.sample,
        )

    def mend(self, genome: Genome, rng: Generator) -> Genome:
        changes: dict[str, Any] = {"sample": self.plan.sample}
        if "target_transform" not in self.genes:
            [changes["target_transform"]] = self.plan.settings.target_transform or ("none",)
        if "roles" in self.genes:
            changes["roles"], changes["sides"] = self._valid_roles(self.architecture(genome), rng)
        return self._affordable(genome.model_copy(update=changes))

    def with_formulas(self, genome: Genome, formulas: Sequence[str]) -> Genome:
        """The genome with these constructed columns too, and cut down to make room for them."""
        wanted = SEPARATOR.join(dict.fromkeys([*formulas, *self.architecture(genome).formulas]))
        return (
            genome
            if wanted == genome.formulas
            else self._affordable(genome.model_copy(update={"formulas": wanted}))
        )

    def _valid_roles(self, architecture: Architecture, rng: Generator) -> tuple[str, str]:
        roles, sides = architecture.roles, architecture.sides
        if not self.plan.learners[architecture.learner].has_roles:
            roles, sides = roles.replace(OUTPUT, INPUT), OUTPUT * len(sides)
        usual = plain_role(sides)
        if roles.count(usual) < roles.count(usual.translate(OPPOSITE)):  # the targets have changed sides
            roles = roles.translate(OPPOSITE)
        return letters.repair(roles, sides, rng), sides

    def _affordable(self, genome: Genome) -> Genome:
        plan, architecture = self.plan, self.architecture(genome)
        learner, genes = plan.learner_of(architecture)
        cut = dict(
            learner.affordable(genes, plan.shape(architecture), plan.allowance * plan.growth(architecture))
        )
        if own := getattr(genome, "learner", None):
            cut = {"learner": own.model_copy(update=cut)}
        return genome.model_copy(update=cut)

    def initial_genomes(self) -> Sequence[Genome]:
        return self._starts

    @cached_property
    def _starts(self) -> list[Genome]:
        """Each learner's first start, and more in proportion to its share. The learners take turns."""
        offers = [
            (turn, -learner.share(), name, wishes)
            for name, learner in self.plan.learners.items()
            for turn, wishes in enumerate(learner.starts())
        ]
        taken = sorted(offers, key=lambda offer: (bool(offer[0]), offer[1] / (offer[0] + 1)))[
            :INITIAL_GENOMES
        ]
        transforms = self.plan.settings.target_transform or ("none",)
        genomes = [
            self.start(name, wishes, transforms[(at + at // 4) % len(transforms)])
            for at, (*_, name, wishes) in enumerate(sorted(taken, key=lambda offer: offer[:2]))
        ]
        return list({self.dump(genome): genome for genome in genomes}.values())

    def start(self, learner: str, wishes: Mapping[str, Any], transform: str = "none") -> Genome:
        """The affordable genome that is nearest to a learner's wishes. They may name the targets' side."""
        (roles, sides), genes = self._plain, {name: wishes[name] for name in wishes if name != "sides"}
        if wishes.get("sides") in set(self._sides):
            sides = wishes["sides"] * len(sides)
        shared = {"roles": roles, "sides": sides, "target_transform": transform, "learner": learner}
        return self.near(shared | self._under(learner, genes))

    def carry_over(self, text: str, old_columns: Sequence[str]) -> Genome | None:
        old, names = json.loads(text), [column.name for column in self.schema.columns]
        learner = old.get("learner") or self._learner_with(old)
        if learner not in self.plan.learners:
            return None
        genes = {path.removeprefix(f"learner.{learner}."): value for path, value in old.items()}
        by_name = dict(zip(old_columns, old.get("roles", "") + old.get("sides", ""), strict=False))
        count, allowed = len(self.schema.features), set(self._sides)
        sides = "".join(
            by_name[name] if by_name.get(name) in allowed else self._sides[0] for name in names[count:]
        )
        roles = "".join(by_name.get(name, plain_role(sides)) for name in names[:count])
        transform = old.get("target_transform", "none")
        shared = {"roles": roles, "sides": sides, "target_transform": transform, "learner": learner}
        genome = self.near(self._under(learner, genes) | shared)
        return self.with_formulas(
            genome, self.fitting(filter(None, old.get("formulas", "").split(SEPARATOR)))
        )

    def moved(self, architecture: Architecture, schema: Schema) -> Architecture:
        """An architecture that was found on another table, with its roles and formulas fitted to this one."""
        by_name = {
            column.name: role for column, role in zip(schema.features, architecture.roles, strict=True)
        }
        roles = "".join(
            by_name.get(column.name, plain_role(architecture.sides)) for column in self.schema.features
        )
        changes = {
            "roles": roles,
            "formulas": tuple(self.fitting(architecture.formulas)),
            "sample": self.plan.sample,
        }
        return architecture.model_copy(update=changes)

    def fitting(self, formulas: Iterable[str]) -> list[str]:
        """Those of another run's formulas that this table and these settings allow."""
        allowed = set(self.plan.settings.features) if self.plan.has_target else set()
        return [text for text in formulas if (f := parse(text)).fits(self.schema) and f.kinds <= allowed]

    def _learner_with(self, genes: Mapping[str, Any]) -> str | None:
        names = {path.partition(".")[0] for path in genes} - set(Genome.model_fields)
        return next(
            (name for name, kind in self.genome.learners.items() if names == set(kind.model_fields)), None
        )

    def _parameters(self, genome: Genome) -> int | None:
        learner, genes = self.plan.learner_of(architecture := self.architecture(genome))
        return learner.parameters(genes, self.plan.shape(architecture))

    def size(self, genome: Genome) -> int:
        roles = self.architecture(genome).roles
        return self._parameters(genome) or len(roles) - roles.count(UNUSED)

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        return (), self.plan.seconds(self.architecture(genome)) * len(self.plan.folds)

    def survey(self, population: Sequence[Genome]) -> Survey:
        text = "".join(each.roles + each.sides for each in map(self.architecture, population))
        codes = np.frombuffer(text.encode(), np.uint8).reshape(len(population), -1)
        traits = {role: (codes == ord(letter)).sum(axis=0).tolist() for letter, role in ROLES.items()}
        return Survey(diversity=super().survey(population).diversity, traits=traits)

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        learner, genes = self.plan.learner_of(architecture := self.architecture(genome))
        facts: dict[str, JsonValue] = {
            "learner": architecture.learner,
            "architecture": self.plan.words(architecture),
        }
        if self.plan.has_target and not self.plan.dataset.image_shape:
            pairs = zip(self.schema.columns, architecture.roles + architecture.sides, strict=True)
            facts["direction"] = letters.direction_of(architecture.sides)
            facts["roles"] = {column.name: ROLES[letter] for column, letter in pairs}
        return facts | dict(learner.facts(genes))
