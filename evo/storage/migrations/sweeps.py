"""Sweeps of formats 1 and 2, brought to today's format as they are read."""

from collections.abc import Mapping
from typing import Any

from evo.storage.formats import FORMAT

Document = dict[str, Any]

NOT_INHERITED = ("metric", "positive", "threshold")  # by an estimator, of the base's section `model`


def upgrade_sweep(sweep: Document, version: int) -> Document:
    """Return a sweep, with its methods spelt out, whose runs mean what they did in that `version`."""
    if version == FORMAT:
        return sweep
    methods = {
        name: _upgrade_estimator(method) if "estimator" in method else method
        for name, method in sweep["methods"].items()
    }
    return sweep | {"format": FORMAT, "base": {"format": version, **sweep["base"]}, "methods": methods}


def began_in(sweep: Document) -> int:
    """Return the format of an upgraded sweep's runs. Its config, when given again, does not say."""
    return int(sweep["base"].get("format", FORMAT))


def _upgrade_estimator(method: Document) -> Document:
    model = method.get("model") or {}
    own = {"model": {**dict.fromkeys(NOT_INHERITED), **model}} if isinstance(model, Mapping) else {}
    return method | own | {"format": 2}  # format 1 had no estimators
