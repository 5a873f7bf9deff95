"""Estimators that version 0.1 pickled. They name classes of a package `core`, which no longer exists.

Those classes are unpickled as inert records of their attributes, from which the format-1 model file is
rebuilt. So this module depends on no live model class, and a user's own `core` is left as it was.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import ModuleType
from typing import Any, BinaryIO

import joblib

from evo_core.bundle import Bundle


class _Attributes:
    """Stands in for a dataclass."""


class _Record:
    """Stands in for a pydantic model."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["__dict__"])


class _CausalModel:
    def __setstate__(self, state: dict[str, Any]) -> None:
        meta = {name: _as_json(getattr(state["units"], name)) for name in ("schema", "encoder")}
        meta |= {"weights": list(state["weights"]), "sharpness": state["sharpness"]}
        parts = [_estimator_bundle(vars(part)) for part in (*state["members"], *state["panels"])]
        model = Bundle(meta).holding("parts", parts)
        self.file = Bundle({"format": 1, "family": "causal", "model": model.meta}, model.arrays).to_bytes()


def _as_json(value: object) -> object:
    if isinstance(value, _Record):
        return {name: _as_json(each) for name, each in vars(value).items()}
    return [_as_json(each) for each in value] if isinstance(value, tuple) else value


def _estimator_bundle(state: dict[str, Any]) -> Bundle:
    if "network" in state:
        return Bundle({"kind": "paper", "sharpness": state["sharpness"]}, vars(state["network"]))
    meta = {"kind": "default", "activation": state["activation"], "sharpness": state["sharpness"]}
    own = {name: state[name] for name in ("variance", "log_prior")}
    return Bundle(meta, vars(state["networks"]) | vars(state["design"]) | own)


_STAND_INS = {
    "core.causal.model.CausalModel": _CausalModel,
    "core.causal.design.Design": _Attributes,
    "core.causal.member.Member": _Attributes,
    "core.causal.networks.Networks": _Attributes,
    "core.causal.paper_member.PaperMember": _Attributes,
    "core.units.Units": _Attributes,
    "core.tables.encoding.Coding": _Record,
    "core.tables.encoding.Encoder": _Record,
    "core.tables.schema.Column": _Record,
    "core.tables.schema.Schema": _Record,
}


@contextmanager
def _standing_in() -> Iterator[None]:
    """`joblib.load` takes no unpickler of ours, so for a moment the old modules exist."""
    modules = {} if "core" in sys.modules or find_spec("core") else {"core": ModuleType("core")}
    for path, stand_in in _STAND_INS.items():
        module, _, name = path.rpartition(".")
        setattr(modules.setdefault(module, ModuleType(module)), name, stand_in)
    hidden = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(hidden)


def unpickle(file: BinaryIO) -> Any:
    """Like `joblib.load`, which reads plain pickles too."""
    with _standing_in():
        return joblib.load(file)
