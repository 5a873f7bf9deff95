"""The genomes of one problem."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic import JsonValue

from evo_core.families.carving.carve import Start
from evo_core.families.carving.dataset import Dataset
from evo_core.families.carving.effort import PRETRAINING_STEPS, STEPS, CostModel
from evo_core.families.carving.genome import Genome
from evo_core.families.interface import Survey
from evo_core.genes.kinds import Gene, Pick, Scale
from evo_core.genes.space import GeneSpace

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


def genes_of(problem: Dataset) -> dict[str, Gene]:
    settings, inputs = problem.settings, problem.inputs
    has_target, allows_rbm = bool(inputs.units.schema.targets), "sigmoid" in settings.activation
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
    def __init__(self, problem: Dataset) -> None:
        super().__init__(Genome, genes_of(problem))
        self.second_objective = "parameters" if problem.settings.pareto else None
        self._effort, self._ensemble = CostModel(problem), problem.settings.ensemble
        self._usual = FOR_IMAGES if problem.inputs.image_shape else FOR_TABLES

    def build(self, values: Mapping[str, Any]) -> Genome:
        genome = Genome(**values)
        if genome.pretraining == "rbm":
            genome = genome.model_copy(update={"activation": "sigmoid"})
        genome = self._effort.affordable(genome)
        resting = {name: self.genes[name].middle() for name in genome.idle_genes()}
        return Genome(**genome.model_dump() | resting)

    def founders(self) -> Sequence[Genome]:
        return list(dict.fromkeys(self.near(**self._usual | variation) for variation in VARIATIONS))

    def size(self, genome: Genome) -> int:
        return self._effort.parameters(genome)

    def workload(self, genome: Genome) -> tuple[tuple[object, ...], float]:
        return (), self._effort.seconds(genome)

    def shortlist(self, ranked: Sequence[Genome]) -> Sequence[int]:
        """The best half of an ensemble by rank and, since variety pays, the best of each kind."""
        kinds: dict[object, int] = {}
        for position, genome in enumerate(ranked):
            kinds.setdefault(genome.growth or (genome.depth > 1, genome.pretraining != "none"), position)
        by_rank = range(len(ranked))
        chosen = dict.fromkeys([*by_rank[: self._ensemble // 2], *kinds.values(), *by_rank])
        return sorted(list(chosen)[: self._ensemble])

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
