"""The data and the genomes of a table's search in formats 1 and 2, brought to today's as they are read."""

import json
import re

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.serialisation import unpack
from evo_core.types import Floats

PRESETS = {"deep": "default", "paper": "paper", "shallow": "shallow", "default": "shallow"}  # by protocol
LEARNERS = {"DeepNetwork": "deep", "StepLayer": "trees", "ShallowNetwork": "shallow"}
# These held for shallow networks alone. Now a value holds for deep ones too; None is each one's own range.
OLD_DEFAULTS = {
    "learning_rate": [0.003, 0.1],
    "weight_decay": [0.001, 3.0],
    "dropout": [0.0, 0.1, 0.25],
    "activation": ["relu", "squareplus"],
}


def upgrade_data(family: str, name: str, bundle: Bundle) -> Bundle:
    """Return one of the files in a run's `data/`, in today's layout."""
    meta, arrays = dict(bundle.meta), dict(bundle.arrays)
    if family in ("causal", "carving") and name == "test.npz":
        return Bundle(meta, {"keys": np.zeros(len(arrays["values"]), np.intp), **arrays})
    if family == "causal" and name == "start.npz":
        return Bundle(json.loads(upgrade_genes(json.dumps(meta))), arrays)
    if family == "interventions" and "fold" in arrays:
        return Bundle(meta, {"final_fold": arrays["fold"], **arrays})
    if not ({"encoder", "settings", "split"} <= set(meta) and {"rows", "keys"} <= set(arrays)):
        return bundle
    encoded, units = unpack(EncodedSchema, bundle), arrays.pop("rows")
    arrays["values"] = values = arrays.pop("parsed") if "parsed" in arrays else _parsed(encoded, units)
    if "given" in arrays:
        arrays["row_weights"] = arrays.pop("given")
    if family in ("causal", "carving"):
        meta |= {"preset": PRESETS[meta.get("protocol", "deep")], "effort": meta.get("effort", 1.0)}
    if meta.get("protocol") == "deep":
        meta["settings"] = {k: v for k, v in meta["settings"].items() if OLD_DEFAULTS.get(k, ...) != v}
        is_category = np.array([column.kind == "categorical" for column in encoded.schema.features])
        numbers, categories = np.flatnonzero(~is_category), np.flatnonzero(is_category)
        values[:, categories] = arrays.pop("extras")[:, : len(categories)]
        values[:, len(is_category) :] = arrays.pop("targets")
        features, unlabelled = (
            arrays["unlabelled"],
            np.zeros((len(arrays["unlabelled"]), len(encoded.owners))),
        )
        unlabelled[:, encoded.owners.searchsorted(numbers)] = features[:, : len(numbers)]
        arrays["unlabelled"] = _parsed(encoded, unlabelled)[:, : len(is_category)]
        arrays["unlabelled"][:, categories] = features[:, len(numbers) : len(is_category)]
    return Bundle(meta, arrays)


def _parsed(encoded: EncodedSchema, units: Floats) -> Floats:
    """The rows were stored encoded, in single precision."""
    values = np.where(np.isnan(units[:, encoded.is_first]), np.nan, encoded.encoder.decode(units))
    return np.where([column.whole for column in encoded.schema.columns], values.round(), values)


def upgrade_genes(text: str) -> str:
    """Return any text, such as a checkpoint's, with the default preset's genes under today's names."""
    old = "|".join(LEARNERS)
    if not re.search(rf'target_transform[\\":]+(none|log)[\\",]+body[\\":]+({old})', text):
        return text  # a user's own genome may have such names too
    text = re.sub(rf"\bbody\.({old})\.", lambda found: f"learner.{LEARNERS[found[1]]}.", text)
    return re.sub(rf'\bbody([\\":]+)({old})\b', lambda found: f"learner{found[1]}{LEARNERS[found[2]]}", text)
