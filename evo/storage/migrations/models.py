"""Models of formats 1 and 2, brought to today's format as they are read.

The presets `default` and `shallow` and the family `carving` each had a model of its own then. All three
become the table pipeline's, and predict as they did.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.serialisation import unpack
from evo_core.types import Floats

Weighted = tuple[float, Bundle]  # a member, with its share of the average
BY_NETWORK = ("is_input", "is_output", "weights", "hidden_bias", "output_bias", "mean", "variance")


def upgrade_model(family: str, bundle: Bundle, version: int) -> Bundle:
    """Return what the family's `load` takes today. A family whose layout has not changed gets its own."""
    if version >= 3 or family not in ("causal", "carving"):
        return bundle
    if family == "carving":
        return _of_carving(bundle)
    match bundle.meta.get("protocol") or bundle.meta["parts"][0]["kind"]:
        case "paper":
            return Bundle({**bundle.meta, "preset": "paper"}, bundle.arrays)
        case "deep":
            return _of_default(bundle)
    return _of_shallow(bundle)


def _of_default(bundle: Bundle) -> Bundle:
    (*estimators, imputer), members = bundle.parts("parts"), []
    for weight, old in zip(bundle.meta["weights"], estimators, strict=True):
        architecture = dict(old.meta["genome"])
        genes = architecture.pop("body")
        if "layers" in genes:
            learner, words = (
                "deep",
                f"a network of {' + '.join(str(each['width']) for each in genes['layers'])} units",
            )
        elif "trees" in genes:
            learner, words = "trees", f"boosted trees of depth {genes['depth']}"
        else:
            learner, words = "shallow", f"a shallow network of {genes['hidden']} units"
        architecture |= {"learner": learner, "genes": json.dumps(genes, separators=(",", ":"))}
        own = {"architecture": architecture, "words": words, "seeds": old.meta["bodies"]}
        members.append((weight, Bundle({**old.meta, **own}, old.arrays)))
    columns = unpack(EncodedSchema, bundle).owners[bundle.arrays["always_known"]]
    return _model(Bundle(bundle.meta, {**bundle.arrays, "always_known": columns}), members, [imputer])


def _of_shallow(bundle: Bundle) -> Bundle:
    """Each network of a stack becomes a member, since their probabilities were averaged, not their scores."""
    encoded, parts, members = unpack(EncodedSchema, bundle), bundle.parts("parts"), []
    count, plain = len(bundle.meta["weights"]), len(encoded.owners)
    if not count:  # without a target
        letters = "i" * len(encoded.schema.columns)
        members = [
            (1 / len(parts), _member(encoded, "shallow", _shallow(p), letters, None, p)) for p in parts
        ]
        return _model(bundle, members, [])
    for weight, stack in zip(bundle.meta["weights"], parts, strict=False):
        size, factor = len(stack.arrays["weights"]), stack.meta["sharpness"]
        for at in reversed(range(size)):  # the last had all the rows, and is what `best` gives
            own = {name: stack.arrays[name][at : at + 1] for name in BY_NETWORK}
            network = Bundle(
                stack.meta,
                {**stack.arrays, **own, "log_prior": stack.arrays["log_prior"] / np.float64(factor)},
            )
            is_input, is_output = (
                own[name][0, :plain][encoded.is_first] for name in ("is_input", "is_output")
            )
            letters = "".join(np.where(is_input, "i", np.where(is_output, "o", "-")))
            members.append(
                (weight / size, _member(encoded, "shallow", _shallow(stack), letters, factor, network))
            )
    return _model(bundle, members, parts[count : count + 1])


def _shallow(stack: Bundle) -> str:
    return f"a shallow network of {stack.arrays['weights'].shape[2]} units"


def _of_carving(bundle: Bundle) -> Bundle:
    encoded, members = unpack(EncodedSchema, bundle), list[Weighted]()
    watched, centre, axes = (bundle.arrays[name] for name in ("watched", "centre", "axes"))
    letters = "i" * len(encoded.schema.features) + "o" * len(encoded.schema.targets)
    shared = {"used": np.arange(len(centre) - len(watched)), "watched": watched, "centre": centre}
    for weight, old in zip(bundle.meta["weights"], bundle.parts("members"), strict=True):
        meta = {**old.meta, "growth": [] if members else bundle.meta.get("growth", [])}
        network = Bundle(meta, {**old.arrays, **shared, "axes": axes[: old.meta["components"]]})
        words = f"a carved network of {' + '.join(map(str, old.meta['widths']))} units"
        members.append((weight, _member(encoded, "carving", words, letters, old.meta["sharpness"], network)))
    return _model(bundle, members, [])


def _member(
    encoded: EncodedSchema, learner: str, words: str, letters: str, factor: float | None, predictor: Bundle
) -> Bundle:
    """One that learned its targets as the encoder scales them, and whose genes were not kept."""
    count, terms = len(encoded.schema.features), np.array([[0.0], [0], [1], [0], [0]])
    if encoded.schema.task == "regression":
        terms = terms * encoded.scales[encoded.targets]
        terms[1] = encoded.centres[encoded.targets]
    architecture = {"learner": learner, "genes": "", "roles": letters[:count], "sides": letters[count:]}
    calibration: Floats = np.array([factor if encoded.classes else 0.0])
    meta = {"architecture": architecture, "words": words, "head": {}, "is_log": False, "seeds": 1}
    return Bundle(meta, {"target_terms": terms, "calibration": calibration}).holding("parts", [predictor])


def _model(old: Bundle, members: Sequence[Weighted], imputers: Sequence[Bundle]) -> Bundle:
    meta: Mapping[str, Any] = {**old.meta, "weights": [weight for weight, _ in members]}
    arrays = {name: array for name, array in old.arrays.items() if not name.partition("/")[0].isdigit()}
    no_constructed_columns = Bundle({"codings": [], "fitted": []})
    return Bundle(meta, arrays).holding(
        "parts", [no_constructed_columns, *(each for _, each in members), *imputers]
    )
