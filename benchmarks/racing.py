"""What an epoch buys on examples/network.py: full training, a race, and population-based training.

    python -m benchmarks.racing [--seeds 6] [--only full --only race --only pbt --only tune]

All train networks for up to 27 epochs on scikit-learn's digits. The loss is the best so far at 27 epochs, as
a geometric mean over the seeds. Ray Tune's PBT starts from the same twelve networks as ours.
"""

import json
import runpy
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import evo
from benchmarks.common import parser, publish
from benchmarks.utilisation_actors import logical_cpus
from evo.sweep.summary import Section

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "network.py"))
TOP, POPULATION, STEPS = 27, 12, 9
EPOCHS = (324, 648, 972, 1944)  # one population; and a third, half and all of 72 full trainings
Curve = list[tuple[int, float]]  # the epochs spent, and a loss at the full budget


def search(seed: int, epochs: int, **options: Any) -> Curve:
    curve, spent = Curve(), 0

    def note(trial: evo.Trial) -> bool:
        nonlocal spent
        spent += int(trial.logged["epochs"] or 0)
        if trial.budget == 1:
            curve.append((spent, trial.fitness))
        return spent >= epochs

    options |= {"seed": seed, "max_budget": TOP, "generations": 10_000, "callbacks": [note]}
    evo.minimize(EXAMPLE["validation_loss"], EXAMPLE["Network"], **options)
    return curve


def on_tune(seed: int) -> Curve:
    """Synchronous, with reused actors and Tune's default quantile and resampling."""
    from ray import tune
    from ray.tune.schedulers import PopulationBasedTraining

    objective, genome, members = EXAMPLE["validation_loss"], EXAMPLE["Network"], list[dict[str, Any]]()

    def note(network: Any, trial: evo.RunningTrial) -> float:
        members.append({**network.model_dump(), "widths": json.dumps(network.widths), "seed": trial.seed})
        (trial.folder / "state").touch()
        return 0.0

    evo.minimize(note, genome, method="pbt", max_budget=TOP, rungs=STEPS, generations=1, seed=seed)

    class Member(tune.Trainable):
        def setup(self, config: dict[str, Any]) -> None:
            self.reset_config(config)

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            self.state = {"epochs": 0, "weights": b""}  # type: dict[str, Any]
            return True

        def step(self) -> dict[str, float]:
            start, genes = self.state["epochs"], self.config | {"widths": json.loads(self.config["widths"])}
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "checkpoint.npz")).write_bytes(self.state["weights"])
                trial = SimpleNamespace(start=start, budget=start + TOP // STEPS, seed=genes.pop("seed"))
                trial.folder, trial.log = Path(folder), dict
                loss = objective(SimpleNamespace(**genes), trial)
                self.state = {"epochs": trial.budget, "weights": file.read_bytes()}
            return {"loss": float(np.nan_to_num(loss, nan=99, posinf=99)), "epochs": trial.budget}

        def save_checkpoint(self, checkpoint_dir: str) -> dict[str, Any]:
            return self.state

        def load_checkpoint(self, checkpoint: Any) -> None:
            self.state = checkpoint

    ranges = {
        "rate": tune.loguniform(1e-3, 3),
        "decay": tune.loguniform(1e-6, 0.1),
        "noise": tune.uniform(0, 0.6),
    }
    scheduler = PopulationBasedTraining(
        "training_iteration", "loss", "min", 1, hyperparam_mutations=ranges, synch=True, log_config=False
    )
    space = ranges | {
        "widths": tune.choice([member["widths"] for member in members]),
        "seed": tune.randint(0, 2**31),
    }
    generator = tune.search.BasicVariantGenerator(points_to_evaluate=members)
    with tempfile.TemporaryDirectory() as folder:
        results = tune.Tuner(
            Member,
            param_space=space,
            tune_config=tune.TuneConfig(
                scheduler=scheduler, search_alg=generator, num_samples=POPULATION, reuse_actors=True
            ),
            run_config=tune.RunConfig(storage_path=folder, verbose=0, stop={"epochs": TOP}),
        ).fit()
    finals = [results[at].metrics or {} for at in range(len(results))]
    assert [final["epochs"] for final in finals] == [TOP] * POPULATION
    return [(TOP * POPULATION, final["loss"]) for final in finals]


METHODS: dict[str, tuple[int, Callable[[int], Curve]]] = {  # with the epochs that each is given
    "full": (1944, lambda seed: search(seed, 1944, rungs=1)),
    "race": (648, lambda seed: search(seed, 648)),
    "pbt": (324, lambda seed: search(seed, 324, method="pbt", rungs=STEPS)),
    "tune": (324, on_tune),
}


def row(name: str, seeds: int) -> list[str]:
    most, method = METHODS[name]
    with logical_cpus(1) if name == "tune" else nullcontext():
        curves = [method(seed) for seed in range(seeds)]
    losses = np.array(
        [
            [min((loss for spent, loss in curve if spent <= at), default=np.inf) for at in EPOCHS]
            for curve in curves
        ]
    )
    means = np.exp(np.log(losses).mean(axis=0))
    cells = [f"{mean:.3f}" if at <= most else "" for at, mean in zip(EPOCHS, means, strict=True)]
    return [name, *cells, " ".join(f"{loss:.3f}" for loss in losses[:, EPOCHS.index(most)])]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=6)
    arguments.add_argument("--only", choices=METHODS, action="append")
    given = arguments.parse_args()
    header = ["method", *(f"{epochs:,} epochs" for epochs in EPOCHS), "each seed's last"]
    publish([Section("Validation loss", header, [row(name, given.seeds) for name in given.only or METHODS])])
