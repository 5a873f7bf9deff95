"""The genomes of a carving search, and their cost."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, get_args

from pydantic import JsonValue

from evo_core.families.carving.carve import LOGISTIC_STEPS, MOST_ROWS, Start
from evo_core.families.carving.dataset import CarvingDataset
from evo_core.families.carving.settings import Genome
from evo_core.families.interface import Survey
from evo_core.space.kinds import Gene, Pick, Scale
from evo_core.space.space import GeneSpace
from evo_core.tabular.cost import CostModel
from evo_core.tabular.ensemble import shortlist

STEPS, PRETRAINING_STEPS = (128, 4096), (64, 512)
SECONDS_PER_GENOME = 0.5  # at 1,000 rows of 100 inputs, on a nominal core
# Seconds on that core for a multiply-add in a matrix product, a pass over a number, and a layer's calls.
PRODUCT, PASS, CALLS = 3.3e-11, 1.5e-10, 2e-5

STARTS: tuple[Start, ...] = get_args(Start)
FOR_TABLES = {
    "depth": 1,
    "width": 64,
    "taper": 0.5,
    "start": "ridge",
    "gain": 1.0,
    "steps": 512,
    "pretraining_steps": 256,
    "learning_rate": 0.01,
    "weight_decay": 0.3,
    "noise": 0.3,
    "sparsity": 0.005,
}
FOR_IMAGES = FOR_TABLES | {"width": 512, "components": 32, "steps": 2048, "noise": 0.5, "sparsity": 0.001}
VARIATIONS: tuple[dict[str, Any], ...] = (
    {},
    {"growth": True, "width": 512, "steps": 2048},
    {"depth": 2, "steps": 4096, "learning_rate": 0.005, "weight_decay": 0.03, "noise": 0.0, "start": "pair"},
    {"shift": 1, "components": 64, "noise": 0.3, "start": "random", "dropout": 0.1},
    {"depth": 2, "pretraining": "autoencoder", "learning_rate": 0.003},
    {"pretraining": "rbm", "weight_decay": 0.05, "noise": 0.3},
    {"components": 64, "weight_decay": 1.0},
)


class CarvingCost(CostModel[Genome]):
    """The time that carving, pre-training and training take."""

    def __init__(self, dataset: CarvingDataset) -> None:
        self._settings, self._rows, self._folds = (
            dataset.settings,
            len(dataset.rows),
            dataset.settings.folds or 1,
        )
        self._inputs, self._outputs = dataset.inputs.count, dataset.encoded.outputs
        super().__init__(SECONDS_PER_GENOME, max(self._rows, 1000), self._inputs)

    def parameters(self, genome: Genome) -> int:
        """With those of the projection. A growing network counts as if it reached its caps."""
        layers = sum((inputs + 1) * units for inputs, units in self._shapes(genome))
        return layers + genome.components * self._inputs

    def seconds(self, genome: Genome) -> float:
        """A rough fit to measured times."""
        size, shapes = self._settings.batch_size or 1, self._shapes(genome)
        steps = [CALLS + (3 * size * PRODUCT + 10 * PASS) * i * u + 12 * size * u * PASS for i, u in shapes]
        shifting = bool(genome.shift) * size * self._inputs * (8 * PASS + genome.components * PRODUCT)
        total = (sum(steps) + shifting) * genome.steps * (1.3 if genome.growth else 1)
        if genome.pretraining != "none":
            total += 2.5 * sum(steps[:-1]) * genome.pretraining_steps
        if genome.start in ("ridge", "logistic"):
            passes = 2 * LOGISTIC_STEPS if genome.start == "logistic" else 3
            each = sum(units * (inputs * PRODUCT + 20 * PASS) for inputs, units in shapes[:-1])
            total += passes * min(self._rows, MOST_ROWS) * each
        return total * self._folds

    def affordable(self, genome: Genome) -> Genome:
        """With the steps that the settings leave open halved until the allowance covers them."""
        lowest = {"steps": STEPS[0], "pretraining_steps": PRETRAINING_STEPS[0]}
        open_genes = [name for name in lowest if getattr(self._settings, name) is None]
        while self.excess(genome) > 1:
            halved = {name: max(lowest[name], getattr(genome, name) // 2) for name in open_genes}
            if (shorter := genome.model_copy(update=halved)) == genome:
                break
            genome = shorter
        return genome

    def _shapes(self, genome: Genome) -> list[tuple[int, int]]:
        return list(pairwise([genome.components or self._inputs, *genome.widths, self._outputs]))


def genes_of(dataset: CarvingDataset) -> dict[str, Gene]:
    """The genes that the settings allow on this dataset."""
    settings, inputs = dataset.settings, dataset.inputs
    has_target, allows_rbm = bool(dataset.encoded.schema.targets), "sigmoid" in settings.activation
    return {
        "depth": Pick(tuple(range(settings.depth[0], settings.depth[1] + 1))),
        "width": Scale(*settings.width, "doubling"),
        "taper": Pick(settings.taper),
        "activation": Pick(settings.activation),
        "components": Pick(tuple(dict.fromkeys(k if k < inputs.count else 0 for k in settings.components))),
        "start": Pick(settings.start),
        "grouping": Pick(settings.grouping),
        "supervised": Pick(settings.supervised if has_target else (False,)),
        "group_share": Scale(*settings.group_share),
        "carving_penalty": Scale(*settings.carving_penalty),
        "gain": Scale(*settings.gain),
        "pretraining": Pick(tuple(kind for kind in settings.pretraining if kind != "rbm" or allows_rbm)),
        "pretraining_steps": Scale(*(settings.pretraining_steps or PRETRAINING_STEPS), "doubling"),
        "steps": Scale(*(settings.steps or STEPS), "doubling"),
        "learning_rate": Scale(*settings.learning_rate),
        "weight_decay": Scale(*settings.weight_decay),
        "noise": Pick(settings.noise),
        "dropout": Pick(settings.dropout),
        "shift": Pick(settings.shift if inputs.image_shape and has_target else (0,)),
        "growth": Pick(settings.growth),
        "sparsity": Scale(*settings.sparsity),
    }


class CarvingSpace(GeneSpace[Genome]):
    """The genomes that a dataset's settings allow and its cost model affords."""

    def __init__(self, dataset: CarvingDataset) -> None:
        super().__init__(Genome, genes_of(dataset))
        self.second_objective = "parameters" if dataset.settings.pareto else None
        self._cost, self._ensemble = CarvingCost(dataset), dataset.settings.ensemble
        self._usual = FOR_IMAGES if dataset.inputs.image_shape else FOR_TABLES

    def build(self, values: Mapping[str, Any]) -> Genome:
        genome = Genome(**values)
        if genome.pretraining == "rbm":
            genome = genome.model_copy(update={"activation": "sigmoid"})
        genome = self._cost.affordable(genome)
        resting = {name: self.genes[name].middle() for name in genome.idle_genes()}
        return Genome(**genome.model_dump() | resting)

    def plain(self) -> Genome:
        return self.initial_genomes()[0]

    def initial_genomes(self) -> Sequence[Genome]:
        return list(dict.fromkeys(self.near(**self._usual | variation) for variation in VARIATIONS))

    def size(self, genome: Genome) -> int:
        return self._cost.parameters(genome)

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        return (), self._cost.seconds(genome)

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """The best half of an ensemble by rank and, since variety pays, the best of each kind."""

        def kind(genome: Genome) -> object:
            return genome.growth or (genome.depth > 1, genome.pretraining != "none")

        return shortlist(ranked, self._ensemble, kind, first=range(self._ensemble // 2))

    def survey(self, population: Sequence[Genome]) -> Survey:
        units = sorted(sum(genome.widths) for genome in population)
        traits = {
            "starts": [sum(genome.start == start for genome in population) for start in STARTS],
            "units": [units[0], units[len(units) // 2], units[-1]],
        }
        return Survey(diversity=super().survey(population).diversity, traits=traits)

    def describe(self, genome: Genome) -> dict[str, JsonValue]:
        widths = ", ".join(map(str, genome.widths))
        reads = f"{genome.components} principal components" if genome.components else "all inputs"
        described: dict[str, JsonValue] = {
            "layers": f"{'up to ' * genome.growth}{widths} {genome.activation} units on {reads}",
            "start": _start(genome),
            "training": self._listed(genome, "steps learning_rate weight_decay noise dropout shift sparsity"),
        }
        if genome.start != "random":
            described["carving"] = self._listed(genome, "group_share carving_penalty gain")
        return described

    def _listed(self, genome: Genome, names: str) -> str:
        shown = [name for name in names.split() if getattr(genome, name) and name not in genome.idle_genes()]
        return ", ".join(f"{name} {getattr(genome, name):g}" for name in shown)


def _start(genome: Genome) -> str:
    text = "random"
    if genome.start != "random":
        text = f"{'supervised' if genome.supervised else 'unsupervised'} {genome.start} carving"
        text += "" if genome.start == "pair" else f" of {genome.grouping}"
    if genome.pretraining != "none":
        text += f", then {genome.pretraining_steps} steps as an {genome.pretraining.replace('rbm', 'RBM')}"
    return text
