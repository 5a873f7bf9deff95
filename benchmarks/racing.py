"""How much CPU time a race needs to reach the loss of a search without one, on real training.

    python -m benchmarks.racing [--seeds 6] [--evaluations 72] [--steps 900]

The task is that of examples/network.py: networks of one to three layers on scikit-learn's digits. Both
searches are `evo.minimize` with its defaults, and the time includes the driver's. The loss is the best so far
at the full number of steps, as a geometric mean over the seeds.
"""

import argparse
import runpy
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import evo
from evo_core.types import Floats

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "network.py"))


class Curve(evo.Callback):
    """The best loss after each generation, against CPU time. It stops a search after `seconds`."""

    def __init__(self, seconds: float = np.inf) -> None:
        self.times, self.losses = [0.0], [np.inf]
        self._seconds, self._since = seconds, time.process_time()

    def on_generation(self, row: Any) -> bool:
        self.times.append(time.process_time() - self._since)
        self.losses.append(row.best)
        return self.times[-1] >= self._seconds

    def at(self, times: Floats) -> Floats:
        return np.array(self.losses)[np.searchsorted(self.times, times, side="right") - 1]


def search(seed: int, steps: int, curve: Curve, **options: Any) -> evo.MinimizeResult:
    objective, genome = EXAMPLE["validation_loss"], EXAMPLE["Network"]
    return evo.minimize(objective, genome, seed=seed, max_budget=steps, callbacks=[curve], **options)


def rank_agreement(steps: int) -> dict[int, float]:
    """Spearman's correlation of the lower rungs with the top one, over the same random networks."""
    genomes: list[evo.Trial] = []
    evo.minimize(
        lambda _: 0.0, EXAMPLE["Network"], evaluations=24, method="random", callbacks=[genomes.append]
    )
    losses = {
        budget: np.nan_to_num([EXAMPLE["validation_loss"](t.genome, budget) for t in genomes], nan=np.inf)
        for budget in (steps // 9, steps // 3, steps)
    }
    return {budget: spearmanr(each, losses[steps]).statistic for budget, each in list(losses.items())[:-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--evaluations", type=int, default=72, help="of the search without a race")
    parser.add_argument("--steps", type=int, default=900)
    given = parser.parse_args()

    shares = np.linspace(0.01, 1, 100)  # of the time that the search without a race took
    plain, raced = [], []
    for seed in range(given.seeds):
        search(seed, given.steps, without := Curve(), rungs=1, evaluations=given.evaluations)
        search(seed, given.steps, race := Curve(without.times[-1]), generations=10_000)
        plain.append(without.at(shares * without.times[-1]))
        raced.append(race.at(shares * without.times[-1]))
    means = np.exp(np.log([plain, raced]).mean(axis=1))  # (searches, shares)

    print("| share of the CPU time | no race | race |\n|--:|--:|--:|")
    for at in (19, 32, 49, 99):
        print(f"| {shares[at]:.2f} | {means[0, at]:.4f} | {means[1, at]:.4f} |")
    reached = shares[means[1] <= means[0, -1]]
    print(
        f"\nThe race reaches the other's final loss at {f'{reached[0]:.2f}' if len(reached) else 'over 1'}."
    )
    for budget, agreement in rank_agreement(given.steps).items():
        print(f"Rank correlation of {budget} steps with {given.steps}: {agreement:.2f}")


if __name__ == "__main__":
    main()
