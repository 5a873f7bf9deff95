"""The model families, by the name that a config gives. Each is imported when it is first used."""

from pkgutil import resolve_name
from typing import cast

from core.errors import UserError, suggest
from core.family import Family

FAMILIES = {
    "causal": "core.causal.family:CausalFamily",
    "interventions": "core.interventions.family:InterventionsFamily",
    "carving": "core.carving.family:CarvingFamily",
    "crf": "core.crf.family:CrfFamily",
}


def find_family(name: str) -> Family:
    if name not in FAMILIES:
        raise UserError(f"There is no model family {name!r}. {suggest(name, FAMILIES)}")
    return cast(Family, resolve_name(FAMILIES[name])())
