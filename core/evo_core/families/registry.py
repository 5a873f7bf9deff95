"""The model families, by the name that a config gives. Each is imported when it is first used."""

from importlib.metadata import entry_points
from pkgutil import resolve_name

from evo_core.errors import UserError, suggest
from evo_core.families.interface import Family
from evo_core.families.objective import ObjectiveFamily

BUILT_IN = {
    "causal": "evo_core.families.causal:CausalFamily",
    "interventions": "evo_core.families.interventions.family:InterventionsFamily",
    "carving": "evo_core.families.carving.family:CarvingFamily",
    "crf": "evo_core.families.crf.family:CrfFamily",
}
OBJECTIVE = "evo.minimize"  # the family in the config of a function's search
ESTIMATOR = "evo.sklearn"  # the family of a scikit-learn estimator in a sweep
FAMILIES: dict[str, str | type[Family]] = {
    **BUILT_IN,
    ESTIMATOR: "evo_core.families.estimator.family:EstimatorFamily",
}
ENTRY_POINTS = "evo.families"


class UnknownFamilyError(UserError):
    """A family is neither built in, nor registered, nor installed."""


def register(name: str, family: type[Family]) -> None:
    """Let configs in this process name a family of your own.

    Args:
        name: What they give as `family`. A later call for the same name replaces this one.
        family: A subclass of `Family` that takes no arguments.
    """
    if name in (*BUILT_IN, OBJECTIVE, ESTIMATOR):
        raise UserError(f"{name!r} is a built-in family. Give yours another name.")
    if not (isinstance(family, type) and issubclass(family, Family)):
        raise UserError(f"Register a subclass of evo.family.Family, not {family!r}.")
    FAMILIES[name] = family


def find_family(name: str) -> Family:
    """Return a built-in, registered or installed family."""
    if name == OBJECTIVE:
        return ObjectiveFamily()
    if name not in FAMILIES:  # looking through the installed packages is slow
        for point in entry_points(group=ENTRY_POINTS):
            FAMILIES.setdefault(point.name, f"{point.module}:{point.attr}")
    if name not in FAMILIES:
        named = [each for each in FAMILIES if each != ESTIMATOR]
        raise UnknownFamilyError(
            f"There is no model family {name!r}. {suggest(name, named)} "
            "A family of your own must be registered or installed first."
        )
    family = FAMILIES[name]
    kind: type[Family] = resolve_name(family) if isinstance(family, str) else family
    return kind()
