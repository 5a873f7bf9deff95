"""The default preset's trainer beside PyTorch on one core, and the time to predict a very wide row.

    python -m benchmarks.speed_deep

Both train three ReLU layers of 256 on 128 inputs, with batches of 256 and AdamW.
"""

import time
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd

from benchmarks.common import publish
from benchmarks.speed_kernels import gemm_rate, seconds
from evo import CausalNetRegressor, RunConfig
from evo.running.start import prepare
from evo.sweep.summary import Section
from evo_core.families.tabular.family import TabularFamily
from evo_core.learners.interface import Course
from evo_core.learners.network.genes import DeepGenes
from evo_core.learners.network.learner import PLAIN
from evo_core.learners.network.training import train_network
from evo_core.learners.rows import TrainingSet
from evo_core.tabular.architecture import Architecture
from evo_core.tabular.folds import ALL
from evo_core.threads import one_blas_thread

WIDTHS, BATCH, STEPS, ROWS = (128, 256, 256, 256, 1), 256, 400, 8192
RNG = np.random.default_rng(0)
X = RNG.standard_normal((ROWS, WIDTHS[0]), np.float32)
Y = X[:, :1] * X[:, 1:2]


def training_set() -> TrainingSet:
    config = RunConfig(data={"target": "y"}, split={"test": 0})
    search = prepare(config, pd.DataFrame(X).add_prefix("x").assign(y=Y[:, 0])).search
    forward = Architecture(learner="deep", genes="", roles="i" * WIDTHS[0], sides="o")
    return TabularFamily().cross_validation(search).training.training_set(forward, ALL)


def ours(data: TrainingSet, optimiser: str) -> None:
    layers = [{"width": width, "activation": "relu", "dropout": 0, "skip": False} for width in WIDTHS[1:-1]]
    genes = {name: value for name, value in PLAIN.items() if name in DeepGenes.model_fields}
    genes |= {"layers": layers, "input_scales": False, "optimiser": optimiser}
    genes |= {"learning_rate": 0.003, "batch_size": BATCH}
    train_network(DeepGenes(**genes), data, STEPS, Course(), RNG)


def with_torch() -> None:
    import torch

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    layers = [part for shape in pairwise(WIDTHS) for part in (torch.nn.Linear(*shape), torch.nn.ReLU(True))]
    network, x, y = torch.nn.Sequential(*layers[:-1]), torch.from_numpy(X), torch.from_numpy(Y)
    optimiser = torch.optim.AdamW(network.parameters(), 0.003, fused=True)
    for rows in torch.randint(ROWS, (STEPS, BATCH)):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
        optimiser.step()


def wide_row_seconds() -> float:
    x = pd.DataFrame(RNG.standard_normal((300, 1900))).add_prefix("x")
    with warnings.catch_warnings(action="ignore"):
        model, times = CausalNetRegressor(effort=0.3, random_state=0).fit(x, x["x0"] + x["x1"]), []
    for at in range(21):
        started = time.perf_counter()
        model.predict(x[at : at + 1])
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def main() -> None:
    data = training_set()
    with one_blas_thread():
        adam, soap, theirs = seconds(lambda: ours(data, "adam"), lambda: ours(data, "soap"), with_torch)
        # Three products for each layer, but the first passes no error back.
        work = 2 * STEPS * BATCH * (3 * sum(a * b for a, b in pairwise(WIDTHS)) - WIDTHS[0] * WIDTHS[1])
        rows = [
            ["our speed over PyTorch's, with fused AdamW", f"{theirs / adam:.2f}"],
            ["our share of the float32 GEMM rate", f"{work / adam / gemm_rate():.0%}"],
            ["the time of a step of SOAP over one of AdamW", f"{soap / adam:.2f}"],
        ]
    rows.append(["one row of 1,900 columns", f"{1000 * wide_row_seconds():.1f} ms"])
    publish([Section("Deep networks", ["", "measured"], rows)])


if __name__ == "__main__":
    main()
