"""Small tables whose right answers are known."""

import numpy as np
import pandas as pd

from evo import RunConfig
from evo.running.start import prepare, run_in_memory
from evo_core.families.causal import CausalFamily

FAMILY = CausalFamily()


def patients(rows=150, holes=0.1, classes=("flu", "none"), seed=0):
    """The class shifts `fever` and decides `rash`, and `noise` tells nothing."""
    rng = np.random.default_rng(seed)
    label = rng.integers(len(classes), size=rows)
    frame = pd.DataFrame(
        {
            "fever": 37 + 3 * label + rng.normal(size=rows),
            "rash": np.array(["red", "pale", "spots"])[np.where(rng.random(rows) < 0.85, label, 2 - label)],
            "noise": rng.normal(size=rows),
        }
    )
    return frame.mask(rng.random(frame.shape) < holes).assign(illness=np.array(classes)[label])


def curves(rows=150, seed=0):
    x, z = np.random.default_rng(seed).uniform(-1, 1, (2, rows))
    return pd.DataFrame({"x": x, "z": z, "total": 100 + 10 * (x + z), "gap": x - z})


def config_for(target, preset="shallow", **sections):
    quick = {"epochs": 6} if preset == "paper" else {"steps": 96, "hidden": [8, 16]}
    search = sections.pop("search", {})
    return RunConfig(
        preset=preset,
        seed=sections.pop("seed", 0),
        data={"target": target} | sections.pop("data", {}),
        model=quick | sections.pop("model", {}),
        search=search if search.get("method") == "none" else {"population": 6, "generations": 2} | search,
        execution={"backend": "local"},
        **sections,
    )


def default_config(target, effort=0.1, search=(), data=(), **model):
    search, data = {"effort": effort, **dict(search)}, {"target": target, **dict(data)}
    return RunConfig(seed=0, data=data, model=model, search=search, execution={"backend": "local"})


def pipeline_of(frame, config):
    return FAMILY.cross_validation(prepare(config, frame).search)


def run_default(frame, config):
    return run_in_memory(config, frame)[:2]


def scores(family, search, genomes):
    """Each genome's fitness at the full budget, by the family's trainer or fold by fold."""
    if (folds := family.cross_validation(search)) is None:
        return list(family.trainer(search).score(genomes))
    return [fitness(folds, genome) for genome in genomes]


def fitness(folds, genome):
    parts = [folds.validate(genome, at, [1.0], None) for at in range(len(folds.parts(genome, 1.0)))]
    return folds.combine(genome, 1.0, parts)[0] if all(parts) else np.inf


def parts(frame, *args, **sections):
    search = prepare(config_for(*args, **sections), frame).search
    return FAMILY.space(search), FAMILY.cross_validation(search) or FAMILY.trainer(search)


def fitted(frame, *args, **sections):
    model, result, _ = run_in_memory(config_for(*args, **sections), frame)
    return model, result
