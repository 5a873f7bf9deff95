"""The tables of the accuracy benchmarks. The default preset's settings were chosen on other rows."""

from pathlib import Path
from typing import Any

from benchmarks.common import find
from evo import RunConfig
from evo.config.documents import merged

TEST_SHARE = 1 / 3
PAPER_TABLES = ("hepatitis", "liver", "pima", "chess", "vote")
TABLES: dict[str, dict[str, Any]] = {
    "hepatitis": {"source": "hepatitis.csv", "target": "histology"},
    **{
        name: {"source": f"{name}.csv", "target": "class"}
        for name in (
            *PAPER_TABLES[1:],
            "heart_cleveland",
            "breast_wisconsin",
            "credit_approval",
            "soybean",
            "glass",
            "segment",
            "adult",
        )
    },
    "credit-g": {"source": "credit-g.arff", "target": "class"},
    "auto_mpg": {"source": "auto_mpg.csv", "target": "mpg"},
    "wine_quality": {"source": "wine_quality.csv", "target": "quality", "task": "regression"},
    "energy": {"source": "energy_efficiency.csv", "target": ["heating_load", "cooling_load"]},
    "wiering": {"source": "generator:wiering"},
}


def located(folder: Path, table: str) -> dict[str, Any]:
    """A table's section `data`, with its file found in the folder."""
    source = TABLES[table]["source"]
    return TABLES[table] | {"source": source if ":" in source else find(folder, source)}


def config_for(folder: Path, table: str, missing: float, seed: int, **sections: Any) -> RunConfig:
    """The default preset in process, with two thirds of the rows to learn from."""
    data = located(folder, table) | {"blank": missing}
    usual = {"seed": seed, "data": data, "split": {"test": TEST_SHARE}, "execution": {"backend": "local"}}
    return RunConfig(**merged(usual, sections))
