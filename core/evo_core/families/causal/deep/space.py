"""The default preset's space: the range of each gene, the initial genomes, and what the effort affords."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import JsonValue

from evo_core.families.causal.deep.cost import INITIAL_GENOMES, Costs
from evo_core.families.causal.deep.genes import STEP_GENES, Ladder, Letters, deep_genes
from evo_core.families.causal.deep.genome import (
    BODIES,
    Architecture,
    Body,
    DeepNetwork,
    Kind,
    StepLayer,
    in_words,
)
from evo_core.families.causal.roles import (
    INPUT,
    OPPOSITE,
    OUTPUT,
    ROLES,
    UNUSED,
    direction_of,
    fault,
    fixed_structure,
    plain_role,
    repair,
)
from evo_core.families.causal.shallow.space import BINNED, PRECISE, USUAL, shallow_genes
from evo_core.families.causal.space import ALL_ROLES
from evo_core.families.interface import Survey
from evo_core.space.model_space import ModelSpace

MOST_INPUT_UNITS = 400
LEAST_STEPS = 150  # a network that cannot afford so many is made narrower
SMALL_TABLE = 1200  # rows; up to here shallow networks are hard to beat

# Starts that did well on many tables and make different mistakes. What they ask for is cut to the allowance.
NETWORK = {
    "layers": [128, 128],
    "activation": "relu",
    "dropout": 0.0,
    "embedding": "piecewise",
    "resolution": 16,
    "category_width": 8,
    "input_scales": True,
    "neighbours": True,
    "optimiser": "soap",
    "learning_rate": 0.03,
    "weight_decay": 6,
    "cell_dropout": 0.0,
    "reconstruction": 0.0,
    "batch_size": 256,
    "epochs": 300,
}
PLAIN_NETWORK = NETWORK | {"embedding": "none", "layers": [128, 128, 128], "weight_decay": 6}
CAUTIOUS_NETWORK = NETWORK | {
    "layers": [64, 64],
    "dropout": 0.15,
    "resolution": 6,
    "neighbours": False,
    "optimiser": "adam",
    "learning_rate": 0.01,
    "weight_decay": 10,
    "cell_dropout": 0.05,
    "batch_size": 128,
    "epochs": 32,
}
WAVY_NETWORK = NETWORK | {"embedding": "periodic", "resolution": 6, "layers": [96, 96], "epochs": 60}
STEPS = {
    "trees": 1500,
    "depth": 6,
    "total_rate": 16,
    "penalty": 1.0,
    "cuts": 64,
    "input_share": 1.0,
    "row_share": 0.7,
    "symmetric": False,
    "smoothing": 10,
}
SYMMETRIC_STEPS = STEPS | {"symmetric": True, "total_rate": 40, "cuts": 128, "input_share": 0.8}
FINE_STEPS = STEPS | {"depth": 8, "total_rate": 30, "cuts": 32, "input_share": 0.4, "penalty": 3.0}


class DeepSpace(ModelSpace[Architecture]):
    """The architectures that a dataset's settings allow and its effort affords."""

    def __init__(self, costs: Costs) -> None:
        self.costs, self.dataset, self.settings = costs, costs.dataset, costs.dataset.settings
        schema, settings = self.dataset.encoded.schema, self.settings
        self.names = [column.name for column in schema.columns]
        self.second_objective = "columns" if settings.pareto else None
        self.fixed = fixed_structure(settings, schema)
        self.sides = {"forward": OUTPUT, "backward": INPUT}.get(settings.direction or "", OUTPUT + INPUT)
        if self.fixed:
            roles, sides = (Letters(letters, letters[0], 0) for letters in self.fixed)
        else:
            plain = plain_role(self.sides[0])
            alphabet = plain + (UNUSED if settings.pareto else ALL_ROLES.replace(plain, ""))
            roles = Letters(plain * len(schema.features), alphabet, 1 if settings.pareto else 0.2)
            sides = Letters(self.sides[0] * len(schema.targets), self.sides, 0.2)
        self._plain = roles.plain, sides.plain
        self.is_small = len(self.dataset.rows) <= SMALL_TABLE
        weights = {"deep": 4, "steps": 3 * (INPUT not in sides.plain), "shallow": 6 if self.is_small else 0.5}
        self.kinds = [kind for kind in settings.kinds if weights[kind]]
        bodies = {"deep": deep_genes(costs), "steps": STEP_GENES, "shallow": shallow_genes(settings)}
        genes = {
            "roles": roles,
            "sides": sides,
            "target_transform": settings.target_transform,
            "body": {BODIES[kind].__name__: weights[kind] for kind in self.kinds},
            **{
                f"body.{BODIES[kind].__name__}.{name}": gene
                for kind in BODIES
                for name, gene in bodies[kind].items()
            },
        }
        super().__init__(Architecture, genes=genes)

    def mend(self, genome: Architecture, rng: Generator) -> Architecture:
        roles, sides = self.fixed or self._roles(genome, rng)
        genome = genome.model_copy(update={"roles": roles, "sides": sides})
        if isinstance(body := genome.body, DeepNetwork):
            return self._affordable_network(genome, self._tidy(genome, body))
        most = self._most_steps(genome)
        if isinstance(body, StepLayer):
            return _with(genome, body, trees=min(body.trees, max(10, _rounded(most))))
        idle = (
            {"indicators": False, "bins": False, "dropout": 0.0, "noise": 0.0} if INPUT not in roles else {}
        )
        steps = body.steps if self.settings.steps else min(body.steps, max(32, _rounded(most)))
        return _with(genome, body, steps=steps, **idle)

    def _roles(self, genome: Architecture, rng: Generator) -> tuple[str, str]:
        roles, sides = genome.roles, genome.sides
        if (
            genome.kind == "steps"
        ):  # hard units pass no error back to their inputs, and have no use for more outputs
            roles, sides = roles.replace(OUTPUT, INPUT), OUTPUT * len(sides)
        usual = plain_role(sides)
        if roles.count(usual) < roles.count(usual.translate(OPPOSITE)):  # the targets have changed sides
            roles = roles.translate(OPPOSITE)
        return repair(roles, sides, rng) if fault(roles, sides) else roles, sides

    def _tidy(self, genome: Architecture, body: DeepNetwork) -> DeepNetwork:
        """With idle genes reset, so that twins are one genome, and with sizes that suit the table."""
        is_forward, most = INPUT not in genome.sides, MOST_INPUT_UNITS // max(1, self.costs.numbers) - 2
        embedding = body.embedding if most >= 2 or "none" not in self.settings.embedding else "none"
        layers = [
            layer.model_copy(update={"skip": layer.skip and at > 0}) for at, layer in enumerate(body.layers)
        ]
        changes = {
            "layers": tuple(layers),
            "embedding": embedding,
            "resolution": 3 if embedding == "none" else max(2, min(body.resolution, most)),
            "neighbours": body.neighbours and is_forward,
            "reconstruction": body.reconstruction * (is_forward and body.cell_dropout > 0),
            "batch_size": self.settings.batch_size
            or min(body.batch_size, max(16, self.costs.train_rows // 64 * 8)),
        }
        return body.model_copy(update=changes)

    def _affordable_network(self, genome: Architecture, body: DeepNetwork) -> Architecture:
        if self.settings.epochs:
            return _with(genome, body)
        widths, rows = Ladder(*self.settings.width, "whole"), self.costs.train_rows
        wanted = min(
            LEAST_STEPS * max(1, self.costs.allowance) ** 0.7 * max(1, 256 / body.batch_size) ** 0.5, 4000
        )
        while (most := self._most_steps(_with(genome, body))) < wanted:
            if (widest := max(layer.width for layer in body.layers)) <= widths.low:
                break
            limit = widths.nearest(widest / 2**0.5)
            layers = [layer.model_copy(update={"width": min(layer.width, limit)}) for layer in body.layers]
            body = body.model_copy(update={"layers": tuple(layers)})
        return _with(
            genome, body, epochs=min(body.epochs, float(f"{max(most, 20) * body.batch_size / rows:.2g}"))
        )

    def _most_steps(self, genome: Architecture) -> float:
        costs = self.costs
        rows = costs.rows(genome, costs.train_rows)
        left = max(costs.allowance - costs.fixed_seconds(genome, rows), costs.allowance / 2)
        return left / costs.step_seconds(genome, rows)

    def initial_genomes(self) -> Sequence[Architecture]:
        return self._starts

    @cached_property
    def _starts(self) -> list[Architecture]:
        starts: list[tuple[Kind, Mapping[str, Any]]] = [
            *(("deep", NETWORK), ("steps", STEPS), ("deep", PLAIN_NETWORK), ("shallow", BINNED)),
            *(
                ("steps", SYMMETRIC_STEPS),
                ("deep", CAUTIOUS_NETWORK),
                ("deep", WAVY_NETWORK),
                ("steps", FINE_STEPS),
            ),
        ]
        if self.is_small:
            starts = [
                *(
                    ("shallow", USUAL),
                    ("steps", SYMMETRIC_STEPS),
                    ("deep", CAUTIOUS_NETWORK),
                    ("shallow", PRECISE),
                ),
                *(
                    ("shallow", USUAL | {"side": INPUT}),
                    ("shallow", BINNED),
                    ("deep", PLAIN_NETWORK),
                    ("steps", STEPS),
                ),
            ]
        if len(self.dataset.unlabelled):
            starts[-2] = ("deep", NETWORK | {"cell_dropout": 0.3, "reconstruction": 1.0, "resolution": 6})
        transforms = self.settings.target_transform or ("none",)
        genomes = [
            self.start(kind, wishes, transforms[(at + at // 4) % len(transforms)])
            for at, (kind, wishes) in enumerate(starts)
            if kind in self.kinds
        ]
        return list(dict.fromkeys(genomes))[:INITIAL_GENOMES]

    def start(self, kind: Kind, wishes: Mapping[str, Any], transform: str) -> Architecture:
        """The affordable genome that is nearest to `wishes`, such as `NETWORK`."""
        body, (roles, sides) = BODIES[kind].__name__, self._plain
        if wishes.get("side") in set(self.sides):
            sides = wishes["side"] * len(sides)
        genes = {name: value for name, value in wishes.items() if name in BODIES[kind].model_fields}
        if kind == "deep":
            widths = genes.pop("layers")
            genes["layers.length"] = len(widths)
            for at in range(self.settings.layers[1]):
                layer = {
                    "width": round(widths[0] * max(1, self.dataset.effort) ** 0.2),
                    "skip": wishes.get("skip", len(widths) > 2),
                }
                layer |= {"activation": wishes["activation"], "dropout": wishes["dropout"]}
                genes |= {f"layers.{at}.{name}": value for name, value in layer.items()}
        own = {f"body.{body}.{name}": value for name, value in genes.items()}
        return self.near({"roles": roles, "sides": sides, "target_transform": transform, "body": body, **own})

    def size(self, genome: Architecture) -> int:
        return len(genome.roles) - genome.roles.count(UNUSED)

    def workload(self, genome: Architecture) -> tuple[tuple[object, ...], float]:
        return (), self.costs.seconds(genome, self.costs.train_rows) * len(self.costs.folds)

    def survey(self, population: Sequence[Architecture]) -> Survey:
        text = "".join(genome.roles + genome.sides for genome in population)
        letters = np.frombuffer(text.encode(), np.uint8).reshape(len(population), -1)
        traits = {role: (letters == ord(letter)).sum(axis=0).tolist() for letter, role in ROLES.items()}
        return Survey(diversity=super().survey(population).diversity, traits=traits)

    def describe(self, genome: Architecture) -> dict[str, JsonValue]:
        letters = zip(self.names, genome.roles + genome.sides, strict=True)
        return {
            "architecture": in_words(genome),
            "direction": direction_of(genome.sides),
            "roles": {name: ROLES[letter] for name, letter in letters},
        }


def _with(genome: Architecture, body: Body, **changes: object) -> Architecture:
    return genome.model_copy(update={"body": body.model_copy(update=changes)})


def _rounded(number: float) -> int:
    return int(float(f"{number:.2g}"))
