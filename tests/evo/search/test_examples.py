"""The examples of `evo.minimize` run as they stand."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


# Guessing would give 80, 2.3 and 0.6.
@pytest.mark.parametrize(("name", "good"), [("function", 0.01), ("network", 0.5), ("pipeline", 0.04)])
def test_an_example_finds_a_good_genome(name, good):
    result = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")["result"]
    assert result.best.fitness < good
    assert result.trials["budget"].nunique() == (3 if name == "network" else 1)
