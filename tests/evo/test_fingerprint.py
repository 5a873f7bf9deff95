"""What a resume notices in the values and the code that an objective reads."""

import os
import subprocess
import sys

import pytest

import evo
from evo.running.fingerprint import GENOME, PYTHON, changed, fingerprint
from evo.storage.migrations.fingerprints import changed_since_format_2
from evo_core.families.objective import ObjectiveFamily

SCRIPT = """
import dataclasses, datetime, decimal, enum, functools, logging, sys, threading
import numpy as np, pandas as pd
from pydantic import BaseModel, Field
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
class Adam(BaseModel):
    rate: float = Field(ge=0, le=1)
class Sgd(Adam): ...
class Genome(BaseModel):
    x: float = Field(ge=-5, le=5)
    by: Adam
    epochs: int = Field(3, frozen=True)
    @property
    def size(self):
        return self.x * 2
@dataclasses.dataclass
class Options:
    kind: enum.Enum
    _scale = 1
@functools.cache
def helper(x):
    return helper(x - 1) + 7 if x else 0
matrix, day, price = sparse.csr_matrix([[2.0]]), datetime.date(2020, 1, 1), decimal.Decimal("1.5")
folds, options = KFold(4), Options(enum.Enum("Kind", "fast slow").fast)
fitted = Ridge().fit([[0], [1]], [0, 1])
pipeline = make_pipeline(FunctionTransformer(lambda x: x + 11), Ridge())
frame = pd.DataFrame({"a": [1, 2], "b": ["p", None]}, index=["r", "s"])
masked, deep = np.ma.array([1, 2], mask=[0, 1]), [[[[[[[[[[[["deep"]]]]]]]]]]]]
harmless = threading.Lock(), logging.getLogger("log"), sys.stderr
def objective(genome):
    isinstance(genome.by, Adam), "u" in {"u", "v", "w"}, harmless, helper
    return matrix, day, price, folds, options, fitted, pipeline, frame, masked, deep
"""


def family(old="", new=""):
    assert old in SCRIPT
    exec(SCRIPT.replace(old, new), names := {"__name__": "script"})
    return ObjectiveFamily(names["objective"], names["Genome"])


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("[[2.0]]", "[[9.0]]", "matrix"),
        ("2020", "2021", "day"),
        ('"1.5"', '"2.5"', "price"),
        ("KFold(4)", "KFold(5)", "folds"),
        ("[1]], [0, 1]", "[1]], [0, 2]", "fitted"),
        ("x + 11", "x + 12", "<lambda>()"),
        ('"a":', '"c":', "frame"),
        ('"r", "s"', '"s", "r"', "frame"),
        ("mask=[0, 1]", "mask=[1, 0]", "masked"),
        ('"deep"', '"deeper"', "deep"),
        (").fast", ").slow", "options"),
        ("_scale = 1", "_scale = 2", "Options._scale"),
        ("+ 7", "+ 8", "helper()"),
        ("x * 2", "x * 3", "size()"),
        ("Field(3,", "Field(4,", "default of genome.epochs"),
        ("by: Adam", "by: Sgd", "the class of by"),
    ],
)
def test_a_change_is_named(old, new, named):
    assert named in changed(fingerprint(family()), fingerprint(family(old, new)))


@pytest.mark.parametrize(
    ("old", "new"), [("le=1", "le=0.5"), ("frozen=True", "ge=1, le=9"), ("by: Adam", "by: Adam | None")]
)
def test_a_change_of_the_space_ends_no_score(old, new):
    assert changed(fingerprint(family()), fingerprint(family(old, new))) == [f"{GENOME}class Genome"]


def test_another_process_has_the_same_digests():
    program = "from tests.evo.test_fingerprint import *; print(fingerprint(family()))"
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.strip() == str(own := fingerprint(family())) and not changed(own, own)
    assert changed(own | {PYTHON: "3.0"}, own) == [PYTHON]


def test_what_format_2_did_not_record_counts_as_changed():
    stored = {
        "frame": "ddbc7dad02ddd4be",
        "matrix": "013178d797063721",
        "helper()": "ed85393761215d23",
    }  # by version 0.2
    assert changed_since_format_2(stored, family()) == ["matrix"]


def test_a_value_that_cannot_be_hashed_runs_but_counts_as_changed(tmp_path):
    rows, genome = (row for row in range(9)), family().genome

    def search(evaluations, **options):
        return evo.minimize(lambda g: rows and g.x, genome, evaluations=evaluations, out=tmp_path, **options)

    search(2)
    with pytest.raises(evo.UserError, match="no telling whether 'rows'"):
        search(4)
    assert search(4, allow_changes=True).evaluations == 4


def test_a_value_that_the_objective_changes_is_still_watched(tmp_path):
    def search(evaluations, parameters):
        def objective(genome):
            parameters["x"] = genome.x
            return parameters["x"] - parameters["shift"]

        return evo.minimize(objective, family().genome, evaluations=evaluations, out=tmp_path)

    search(2, used := {"shift": 1})
    search(3, used)
    search(4, {"shift": 1})
    with pytest.raises(evo.UserError, match=r"has changed.*parameters"):
        search(5, {"shift": 2})


def test_a_module_that_the_objective_imports_in_its_body_is_watched(tmp_path, monkeypatch):
    def objective(genome):
        from own_training import train

        return train(genome)

    monkeypatch.syspath_prepend(tmp_path)
    digests = []
    for epochs in (1, 20):
        (tmp_path / "own_training.py").write_text(f"def train(genome):\n    return {epochs}")
        digests.append(fingerprint(ObjectiveFamily(objective, family().genome)))
        del sys.modules["own_training"]
    assert changed(*digests) == ["train()"]
