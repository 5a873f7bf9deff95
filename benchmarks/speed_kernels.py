"""The trainers and the inference on one core, each beside a peer that does the same work."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.plain_network import PlainNetwork
from benchmarks.speed_peers import BATCH, mlp
from evo import RunConfig
from evo.running.start import prepare
from evo_core.families.paper.family import PaperFamily
from evo_core.families.paper.inference import RATE, STEPS, infer
from evo_core.families.paper.online import train_online
from evo_core.learners.shallow.training import initial_networks
from evo_core.nn.stack import Networks
from evo_core.nn.stack_training import Adam, Wiring, plain_adam, train_in_batches
from evo_core.threads import one_blas_thread

NETWORKS, HIDDEN, EPOCHS = 90, 8, 10


def seconds(*works: Callable[[], object]) -> list[float]:
    """The best of three turns each, taken in rotation so that a slow moment hits all alike."""
    best = [np.inf] * len(works)
    for _ in range(3):
        for index, work in enumerate(works):
            started = time.perf_counter()
            work()
            best[index] = min(best[index], time.perf_counter() - started)
    return best


class Bench:
    """The first generation of the paper's search on one table, with all its networks 8 wide."""

    def __init__(self, source: str) -> None:
        config = RunConfig(
            preset="paper", data={"source": source, "target": "class"}, model={"hidden": HIDDEN}
        )
        search = prepare(config).search
        space, self.trainer = PaperFamily().space(search), PaperFamily().trainer(search)
        rng, restarts = np.random.default_rng(0), np.arange(NETWORKS) % 3
        genomes = [genome for _ in range(NETWORKS // 3) for genome in [space.sample(rng)] * 3]
        forward = genomes[0].model_copy(update={"roles": "i" * len(genomes[0].roles), "sides": "o"})
        self.evolving = self.trainer.initial(genomes, restarts, HIDDEN)
        self.forward = self.trainer.initial([forward] * NETWORKS, restarts, HIDDEN)
        self.rates = np.array([genome.learning_rate for genome in genomes])
        self.rows, self.train = self.trainer.dataset.rows, self.trainer.fold.train
        self.order = np.concatenate([rng.permutation(self.train) for _ in range(EPOCHS)])
        self.is_target = self.trainer.encoded.is_target

    def online(self) -> dict[str, float]:
        """The plain network is timed on the first 200 examples of each network, and scaled."""
        sample = self.rows[self.order[:200]].astype(float)

        def plain() -> None:
            for index, rate in enumerate(self.rates):
                network = PlainNetwork.copy_of(self.evolving, index)
                for row in sample:
                    network.train_example(row, rate)

        ours, theirs = seconds(lambda: train_online(self.evolving, self.rows, self.order, self.rates), plain)
        return {"online_vs_plain": theirs * len(self.order) / len(sample) / ours}

    def inference(self) -> dict[str, float]:
        """Both take all 400 steps. The plain network does one validation row each, and is scaled.

        What stopping a settled row early gains is a ratio of its own, of ours to ours.
        """
        trained = train_online(self.evolving, self.rows, self.order, self.rates)
        rows, targets = self.rows[self.trainer.fold.validation], self.trainer.encoded.targets

        def plain() -> None:
            for index in range(NETWORKS):
                PlainNetwork.copy_of(trained, index).infer(
                    rows[index].astype(float), self.is_target, RATE, STEPS
                )

        in_full, stopping, theirs = seconds(
            lambda: infer(trained, rows, self.is_target, targets, tolerance=-1),  # no row ever settles
            lambda: infer(trained, rows, self.is_target, targets),
            plain,
        )
        return {
            "inference_vs_plain": theirs * len(rows) / in_full,
            "inference_early_stop": in_full / stopping,
        }

    def minibatch(self) -> dict[str, float]:
        """scikit-learn is timed on 5 of the networks, and scaled."""
        x, y = self.rows[self.train, :-1], self.rows[self.train, -1]

        def adam() -> None:
            stack = plain_adam(self.forward, self.is_target, np.full(NETWORKS, 0.01))
            train_in_batches(stack, self.rows, self.order, BATCH, self.trainer.mean)

        ours, mlps, bmm = seconds(
            adam, lambda: [mlp(HIDDEN, 0.01, EPOCHS).fit(x, y) for _ in range(5)], self._torch
        )
        work = flops(NETWORKS, len(self.order), x.shape[1], HIDDEN)
        return {
            "minibatch_vs_sklearn": mlps * NETWORKS / 5 / ours,
            "minibatch_vs_torch": bmm / ours,
            "gemm_share": work / ours / gemm_rate(),
            "gemm_share_wide": self._wide_rate() / gemm_rate(),
        }

    def _torch(self) -> None:
        import torch

        torch.set_num_threads(1)
        rows, inputs = torch.from_numpy(self.rows.copy()), len(self.is_target) - 1
        shapes = [(inputs, HIDDEN), (1, HIDDEN), (HIDDEN, 1), (1, 1)]
        w_ih, b_h, w_ho, b_o = weights = [
            (torch.rand(NETWORKS, *shape) - 0.5).requires_grad_() for shape in shapes
        ]
        optimiser = torch.optim.Adam(weights, 0.01, fused=True)
        for batch in torch.from_numpy(self.order).split(BATCH):
            cells = rows[batch].expand(NETWORKS, -1, -1)
            outputs = torch.baddbmm(b_o, torch.baddbmm(b_h, cells[..., :-1], w_ih).sigmoid(), w_ho)
            optimiser.zero_grad()
            ((outputs - cells[..., -1:]).square().sum() / (2 * len(batch))).backward()
            optimiser.step()

    def _wide_rate(self) -> float:
        """As the shallow preset trains on a large table: 128 ReLU units and batches of 256."""
        masks: Networks = self.forward[:1]
        networks = initial_networks(masks.is_input, masks.is_output, 128, np.random.default_rng(0))
        wiring, order = (
            Wiring(np.flatnonzero(~self.is_target), np.flatnonzero(self.is_target), "relu"),
            np.tile(self.order, 10),
        )
        stack = Adam(networks, wiring, np.full(1, 0.01), np.zeros(1))
        [spent] = seconds(lambda: train_in_batches(stack, self.rows, order, 256, self.trainer.mean))
        return flops(1, len(order), len(wiring.inputs), 128) / spent


def flops(networks: int, examples: int, inputs: int, hidden: int) -> float:
    """Two products for the first layer and three for the one output."""
    return 2.0 * networks * examples * hidden * (2 * inputs + 3)


def gemm_rate() -> float:
    a, b, product = np.random.default_rng(0).random((3, 1024, 1024), np.float32)
    return 2 * 1024**3 / seconds(lambda: np.matmul(a, b, product))[0]


def measure_kernels(source: str) -> dict[str, float]:
    bench = Bench(source)
    with one_blas_thread(), np.errstate(over="ignore"):
        return bench.online() | bench.minibatch() | bench.inference()
