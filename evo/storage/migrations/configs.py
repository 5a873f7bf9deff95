"""Configs and manifests of formats 1 and 2, brought to today's format as they are read."""

from collections.abc import Mapping
from typing import Any

from evo.storage.formats import FORMAT, check_format
from evo_core.families.registry import find_family

Document = dict[str, Any]

# Every strategy accepted every setting, and ignored these.
IGNORED = {
    "guided": {"tournament", "elites"},
    "random": {"tournament", "crossover"},
    "none": {"tournament", "elites", "crossover", "population", "rungs", "reduction", "lag"},
}
# In format 2, one of these genes turned the preset `default` into `shallow`, if that had all the settings.
SHALLOW_GENES = {"hidden", "learning_rate", "activation", "steps", "weight_decay", "sparsity", "noise"}
SHALLOW_GENES |= {"dropout", "indicators", "bins"}
SHALLOW_SETTINGS = SHALLOW_GENES | {"direction", "structure", "pareto", "class_weight", "positive", "metric"}
SHALLOW_SETTINGS |= {"threshold", "folds", "batch_size", "role_cost", "ensemble"}


def upgrade_config(document: Document) -> Document:
    """Return a config in today's format that means what it did when it was written."""
    if (version := check_format(document.get("format", FORMAT), "The config")) == FORMAT:
        return document
    sections = [document.get(name) or {} for name in ("data", "model", "search")]
    document = document | {"format": FORMAT}
    if not all(isinstance(section, Mapping) for section in sections):
        return document  # its reader says what is wrong with it
    data, model, search = sections
    if _preset(document) == ("causal", "default") and (version == 1 or _was_redirected(data, model)):
        document["preset"] = "shallow"
    elif _preset(document) == ("causal", "default"):
        document["model"] = _without_old_defaults(model)
        if isinstance(kinds := model.get("kinds"), list | tuple):
            document["model"]["kinds"] = ["trees" if kind == "steps" else kind for kind in kinds]
    if version == 1:
        search = {"method": "evolution", "rungs": 1, "lag": 0, **search}
        if "generations" not in search:  # a time budget did not lift the preset's
            search["generations"] = _preset_search(document).get("generations", 50)
    elif search.get("time_budget"):  # it lifted the generations of any effort
        search = {"generations": None, **search}
    method = search.get("method") or _preset_method(document)
    ignored = IGNORED.get(str(method), set()) | ({"reduction"} if str(search.get("rungs")) == "1" else set())
    return document | {"search": {key: value for key, value in search.items() if key not in ignored}}


def upgrade_settings(settings: Mapping[str, Any], version: int) -> Document:
    """Return the settings that a manifest holds by dotted key, as `upgrade_config` would have them."""
    document: Document = {"format": version, "search": {"generations": None}}
    for key, value in settings.items():
        section, dot, name = key.partition(".")
        document[section] = document.get(section, {}) | {name: value} if dot else value
    flat: Document = {}
    for key, value in upgrade_config(document).items():
        flat |= {f"{key}.{name}": v for name, v in value.items()} if isinstance(value, dict) else {key: value}
    return {key: value for key, value in flat.items() if key not in ("format", "search.generations")}


def _preset(document: Document) -> tuple[str, str]:
    return str(document.get("family", "causal")), str(document.get("preset", "default"))


def _was_redirected(data: Mapping[str, Any], model: Mapping[str, Any]) -> bool:
    asks_for_shallow = data.get("task") == "completion" or not SHALLOW_GENES.isdisjoint(model)
    return asks_for_shallow and set(model) <= SHALLOW_SETTINGS


def _without_old_defaults(model: Mapping[str, Any]) -> Document:
    from evo.storage.migrations.tables import OLD_DEFAULTS

    def is_default(key: str, given: object) -> bool:  # YAML's scalars are read as text
        default: Any = OLD_DEFAULTS.get(key, "?")
        return isinstance(given, list | tuple) and [*map(str, given)] == [*map(str, default)]

    return {key: value for key, value in model.items() if not is_default(key, value)}


def _preset_search(document: Document) -> Document:
    family, name = _preset(document)
    if (preset := find_family(family).presets.get(name)) is None:
        return {}
    scaled = preset.scaled(1.0) if preset.scaled else {}
    return {**preset.config.get("search", {}), **scaled.get("search", {})}


def _preset_method(document: Document) -> str:
    return str(_preset_search(document).get("method", "evolution"))
