"""The rules that a network's roles must keep."""

from numpy.random import Generator

from evo_core.data.schema import Schema
from evo_core.errors import UserError, suggest
from evo_core.families.causal.genome import INPUT, LETTERS, OUTPUT, UNUSED
from evo_core.families.causal.settings import CausalSettings

OPPOSITE = str.maketrans({INPUT: OUTPUT, OUTPUT: INPUT})


def fault(roles: str, sides: str) -> str | None:
    """The role that some feature must take for the network to be valid, if none has it yet."""
    if INPUT in sides and OUTPUT not in roles:
        return OUTPUT  # a target on the input side is inferred from feature outputs
    if INPUT not in sides and INPUT not in roles:
        return INPUT
    return None


def repair(roles: str, sides: str, rng: Generator) -> str:
    if (needed := fault(roles, sides)) is None:
        return roles
    at = int(rng.random() * len(roles))
    return roles[:at] + needed + roles[at + 1 :]


def plain_role(sides: str) -> str:
    """Where the features of an ordinary network go: opposite the targets."""
    return INPUT if OUTPUT in sides else OUTPUT


def departures(roles: str, sides: str) -> int:
    return len(roles) - roles.count(plain_role(sides))


def fixed_structure(settings: CausalSettings, schema: Schema) -> tuple[str, str] | None:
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
