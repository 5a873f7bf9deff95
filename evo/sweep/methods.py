"""A sweep's methods: changes to the base config, or scikit-learn estimators."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from evo.config.documents import Document, merged
from evo_core.errors import UserError, suggest
from evo_core.families.estimator.expressions import is_estimator, written
from evo_core.families.estimator.settings import EXTRAS, READY
from evo_core.families.registry import ESTIMATOR

if TYPE_CHECKING:
    from evo.sweep.config import SweepConfig

STRATEGIES: dict[str, Document] = {
    "evolution": {},  # the preset's own strategy
    **{method: {"search": {"method": method}} for method in ("genetic", "guided", "random")},
}
ESTIMATOR_KEYS = ("estimator", "params", "space", "inputs", "scale_target", "validated", "keep_rows")
SCORING_KEYS = ("metric", "positive", "threshold")  # of the base's `model`: all methods are judged alike


def read_methods(given: object) -> object:
    """Return the setting `methods` with each method spelt out as JSON."""
    methods = dict.fromkeys(map(str, given)) if isinstance(given, list | tuple) else given
    if not isinstance(methods, Mapping):
        return given
    return {name: _spelt_out(name, settings) for name, settings in methods.items()}


def _spelt_out(name: str, settings: object) -> object:
    if settings is None and name not in STRATEGIES:
        if name not in READY:
            known = [*STRATEGIES, *READY]
            raise ValueError(f"{name!r} has no settings and is not built in. {suggest(name, known)}")
        settings = name
    if is_estimator(settings) or isinstance(settings, str | list | tuple):
        settings = {"estimator": settings}
    if not isinstance(settings, Mapping | None):
        return settings
    if not settings or "estimator" not in settings:
        return merged(STRATEGIES.get(name, {}), settings or {})
    settings = {**settings, "estimator": _each_written(settings["estimator"])}
    if isinstance(params := settings.get("params"), Mapping):
        settings["params"] = {key: written(value) for key, value in params.items()}
    if isinstance(space := settings.get("space"), Mapping):
        settings["space"] = {key: _each_written(values) for key, values in space.items()}
    return settings


def _each_written(given: Any) -> object:
    if isinstance(given, Mapping):
        return given
    is_several = isinstance(given, list | tuple | range) or getattr(given, "ndim", 0) == 1
    return [written(value) for value in given] if is_several else written(given)


def estimator_run(method: Mapping[str, Any], base: Mapping[str, Any]) -> tuple[Document, Document]:
    """Return what an estimator takes of the base config, and its own settings as a run's."""
    if clash := {"family", "preset"} & set(method):
        raise UserError(f"A method has an `estimator` or a `{min(clash)}`, not both.")
    model = {key: method[key] for key in ESTIMATOR_KEYS if key in method}
    ready = READY.get(str(method["estimator"]))
    is_searched = method.get("space", ready and ready.space)
    own = merged(
        {"family": ESTIMATOR, "model": model, "search": {"rungs": 1}},
        {key: value for key, value in method.items() if key not in model},
        {} if is_searched else {"search": {"method": "none"}},
    )
    shared = {key: base[key] for key in ("data", "split", "search") if key in base}
    scoring = base["model"] if isinstance(base.get("model"), Mapping) else {}
    return shared | {"model": {key: scoring[key] for key in SCORING_KEYS if key in scoring}}, own


def ready_methods() -> list[str]:
    """Return the names of the ready estimators whose packages are installed."""
    return [name for name in READY if name not in EXTRAS or find_spec(name)]


def check_ready(config: "SweepConfig") -> None:
    """Refuse every estimator but the ready ones as they are, since a config could import any class."""
    ready = ready_methods()
    for name, method in config.methods.items():
        is_changed = "model" in method or any(key in method for key in ESTIMATOR_KEYS[1:])
        if "estimator" in method and (method["estimator"] not in ready or is_changed):
            raise UserError(
                f"Method {name!r}: the service runs only the ready estimators, with their own parameters "
                f"and spaces: {', '.join(ready)}."
            )
