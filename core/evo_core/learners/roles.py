"""The role of each column in a causal network (Wiering, 2002): genes, settings and rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Schema
from evo_core.errors import UserError, suggest
from evo_core.space.interface import Axis
from evo_core.types import Mask, Record

INPUT, OUTPUT, UNUSED = "i", "o", "-"
ALL_ROLES = INPUT + OUTPUT + UNUSED
Role = Literal["input", "output", "unused"]
LETTERS: dict[Role, str] = {"input": INPUT, "output": OUTPUT, "unused": UNUSED}
ROLES = {letter: role for role, letter in LETTERS.items()}
Direction = Literal["forward", "backward", "any"]
DIRECTION = "Where the targets may lie: among the outputs (forward), among the inputs (backward), or any."
Width = Annotated[int, Field(ge=1, le=1024)]

OPPOSITE = str.maketrans({INPUT: OUTPUT, OUTPUT: INPUT})


def direction_of(sides: str) -> Literal["forward", "backward", "mixed"]:
    return "forward" if INPUT not in sides else "mixed" if OUTPUT in sides else "backward"


class RoleSettings(Record):
    """The keys of the `model` section that say where the columns may lie."""

    direction: Direction | None = Field(None, description=DIRECTION)
    structure: Literal["forward", "backward"] | dict[str, Role] | None = Field(
        None, description="Fixes all roles: forward, backward, or a role for each column that is used."
    )
    pareto: bool = Field(False, description="Minimise the number of columns used as well as the loss.")


def unit_masks(encoded: EncodedSchema, structures: Sequence[str]) -> tuple[Mask, Mask]:
    """Which units are inputs and which outputs, (structures, units). A structure is roles, then sides."""
    letters = np.frombuffer("".join(structures).encode(), np.uint8).reshape(len(structures), -1)
    letters = letters[:, encoded.owners]
    return letters == ord(INPUT), letters == ord(OUTPUT)


def fault(roles: str, sides: str) -> str | None:
    """The role that some feature must take for the network to be valid, if none has it yet."""
    if INPUT in sides and OUTPUT not in roles:
        return OUTPUT  # a target on the input side is inferred from feature outputs
    if INPUT not in sides and INPUT not in roles:
        return INPUT
    return None


def repair(roles: str, sides: str, rng: Generator) -> str:
    """`roles`, with one random feature changed if the network would be invalid."""
    if (needed := fault(roles, sides)) is None:
        return roles
    at = int(rng.random() * len(roles))
    return roles[:at] + needed + roles[at + 1 :]


def plain_role(sides: str) -> str:
    """Where the features of an ordinary network go: opposite the targets."""
    return OUTPUT if sides and OUTPUT not in sides else INPUT


def departures(roles: str, sides: str) -> int:
    """The number of features whose role is not the plain one."""
    return len(roles) - roles.count(plain_role(sides))


def fixed_structure(settings: RoleSettings, schema: Schema) -> tuple[str, str] | None:
    """The roles and sides that `model.structure` asks for. A feature that it does not list is unused."""
    given = settings.structure
    if given is None:
        return None
    if isinstance(given, str):
        side = OUTPUT if given == "forward" else INPUT
        return plain_role(side) * len(schema.features), side * len(schema.targets)
    names = [column.name for column in (*schema.features, *schema.targets)]
    for name in given:
        if name not in names:
            raise UserError(
                f"model.structure names {name!r}, which is no column in use. {suggest(name, names)}"
            )
    letters = "".join(LETTERS[given.get(name, "unused")] for name in names)
    roles, sides = letters[: len(schema.features)], letters[len(schema.features) :]
    if UNUSED in sides:
        target = schema.targets[sides.index(UNUSED)].name
        raise UserError(f"model.structure must make the target {target!r} an input or an output.")
    if (needed := fault(roles, sides)) is not None:
        lack = "as an output, to infer a target that is an input" if needed == OUTPUT else "as an input"
        raise UserError(f"model.structure needs at least one feature {lack}.")
    return roles, sides


def draw(alphabet: str, length: int, rng: Generator) -> str:
    """`length` random letters of `alphabet`."""
    return "".join([alphabet[int(u * len(alphabet))] for u in rng.random(length).tolist()])


def change(letters: str, alphabet: str, rate: float, rng: Generator) -> str:
    """Each letter becomes another one with probability `rate`."""
    if len(alphabet) == 1:
        return letters
    at = int(rng.geometric(rate)) - 1
    while at < len(letters):
        letters = letters[:at] + draw(alphabet.replace(letters[at], ""), 1, rng) + letters[at + 1 :]
        at += int(rng.geometric(rate))
    return letters


@dataclass(frozen=True)
class Letters:
    """Roles or sides as one gene. They overfit easily, so they start at or near `plain`."""

    plain: str
    alphabet: str
    departing: float  # the chance that a random value is not plain

    def middle(self) -> str:
        return self.plain

    def sample(self, rng: Generator) -> str:
        if rng.random() >= self.departing:
            return self.plain
        return change(
            self.plain, self.alphabet, rng.uniform(0.01, 1) ** (1 if self.departing == 1 else 3), rng
        )

    def mutate(self, value: str, rng: Generator) -> str:
        return change(value, self.alphabet, 1 / len(value), rng)

    def cross(self, mother: str, father: str, rng: Generator) -> str:
        if mother == father:
            return mother
        return "".join(np.where(rng.random(len(mother)) < 0.5, list(mother), list(father)))

    def axes(self, name: str) -> list[Axis]:
        return [Axis(f"{name}.{ROLES[letter]}", ordered=True) for letter in self.alphabet[1:]]

    def coordinates(self, value: str) -> list[float]:
        return [(value.count(letter) / len(value)) ** 0.5 for letter in self.alphabet[1:]]
