"""What a report shows of a table's model: its predictions, its members layer by layer, and the roles."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evo_core.bundle import Bundle
from evo_core.data.schema import Schema
from evo_core.errors import counted
from evo_core.families.interface import Findings
from evo_core.learners.roles import INPUT, OUTPUT, ROLES
from evo_core.plots import Cell, Layer, Layers, Plot, Shares, Table, Topic
from evo_core.plots.networks import HEAD_COLOUR, INPUT_COLOUR, OUTPUT_COLOUR, columns_layer, in_ensemble
from evo_core.tabular.dataset import Dataset, texts_of_test
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.explanation_plots import explanation_plots
from evo_core.tabular.imputing import ImputingModel
from evo_core.tabular.member import Member
from evo_core.tabular.metrics import rmse
from evo_core.tabular.prediction_plots import prediction_plots
from evo_core.tabular.space import Genome, TableSpace
from evo_core.types import Floats

NO_PROOF = "Roles are the ones that predict best; they are no proof of cause."
INFERRED = "A target on the input side is inferred as the value that best explains the outputs."
FILLED_ROWS = 200
HIDING_ROUNDS = 10


def topics(findings: Findings, dataset: Dataset[Any], draw: Callable[[], list[Plot]]) -> list[Topic]:
    """Return the sections of a report."""
    schema, shown = dataset.encoded.schema, model_topics(findings, dataset)
    if findings.best is not None:
        plots = draw()
        # Without a target no role is searched for, and one generation shows no change.
        if schema.targets and len(findings.traits) > 1:
            plots.append(_roles([column.name for column in schema.columns], findings.traits))
        shown.append(Topic("Layers and roles", plots, NO_PROOF))
    return shown


def model_topics(findings: Findings, dataset: Dataset[Any]) -> list[Topic]:
    """Return the sections on a finished model's predictions, and on the columns that it relies on."""
    model, test = findings.model, findings.test
    if model is None:
        return []
    tested = [Topic("Test rows", _on_test(dataset, model, test))] if test else []
    return [*tested, Topic("Columns that matter", explanation_plots(model))]


def _on_test(dataset: Dataset[Any], model: ImputingModel[Any], tested: Bundle) -> list[Plot]:
    schema, test = dataset.encoded.schema, tested.arrays["values"].astype(float)
    if not len(test):
        return []
    if not schema.targets:
        return [_filling(dataset, model, test[:: -(-len(test) // FILLED_ROWS)])]
    return prediction_plots(model, test, tested.arrays.get("weights"), texts_of_test(tested))


def _filling(dataset: Dataset[Any], model: ImputingModel[Any], test: Floats) -> Table:
    """Each known cell is hidden once, and the model fills it in again."""
    encoder, filled = dataset.encoded.encoder, np.empty_like(test)
    turns = np.arange(test.shape[1]) % HIDING_ROUNDS
    for turn in np.unique(turns):
        filled[:, turns == turn] = model.complete_values(np.where(turns == turn, np.nan, test))[
            :, turns == turn
        ]
    rows: list[list[Cell]] = []
    for at, (column, span) in enumerate(zip(dataset.encoded.schema.columns, encoder.spans(), strict=True)):
        units, is_known = dataset.rows[:, span], ~np.isnan(test[:, at])
        seen = encoder.codings[at].decode(units[~np.isnan(units[:, 0])])
        truth, ours = test[is_known, at], filled[is_known, at]
        if not len(seen) or not len(truth):
            continue
        if column.kind == "numeric":
            rows.append([column.name, "rmse", rmse(ours, truth), rmse(np.array(seen.mean()), truth)])
        else:
            commonest = np.bincount(seen.astype(np.intp)).argmax()
            rows.append([column.name, "error", np.mean(ours != truth), np.mean(commonest != truth)])
    caption = (
        f"The known cells of {len(test):,} test rows were hidden in turn and filled in again. "
        "The baseline is the column's mean or its commonest category."
    )
    return Table("Imputation, by column", ["column", "measure", "model", "baseline"], rows, caption=caption)


def _roles(names: Sequence[str], traits: Mapping[int, Mapping[str, Sequence[int]]]) -> Shares:
    roles = list(ROLES.values())
    counts = np.array([[each[role] for role in roles] for each in traits.values()], np.float32).T
    caption = "The share of the population that gave a column each role."
    return Shares("Roles as the search went on", names, roles, counts, caption=caption)


def architecture_plots(space: TableSpace, genome: Genome, model: EnsembleModel | None) -> list[Plot]:
    """Return the model's members or, before the end, the best genome in words; and the columns' roles."""
    schema, best = space.schema, space.architecture(genome)
    letters = list(zip(schema.columns, best.roles + best.sides, strict=True))
    by_role = {role: [c.name for c, own in letters if own == letter] for letter, role in ROLES.items()}
    rows = [(f"{role} ({len(columns):,})", columns) for role, columns in by_role.items() if columns]
    caption = f"It is {space.plan.words(best)}."
    roles = Table("The best genome's columns", ["role", "columns"], rows, caption=caption)
    return [roles] if model is None else [*member_plots(model), roles]


def member_plots(model: EnsembleModel) -> list[Plot]:
    """Return a drawing of each member."""
    drawn, targets = [_member(model.schema, each) for each in model.estimators], model.schema.targets
    return [in_ensemble(drawn, model.weights, [column.name for column in targets])]


def _member(schema: Schema, member: Member) -> Layers:
    architecture, hidden = member.architecture, member.predictors[0].layers()
    inputs, outputs = ends(schema, architecture.roles + architecture.sides)
    if not schema.targets:
        outputs = replace(inputs, name="outputs", colour=OUTPUT_COLOUR)
    if architecture.formulas:
        inputs = replace(inputs, details=[*inputs.details, f"{len(architecture.formulas)} constructed"])
    if architecture.target_transform == "log":
        outputs = replace(outputs, details=[*outputs.details, "as a logarithm"])
    layers, remarks = [inputs, *hidden, outputs], [INFERRED] * (INPUT in architecture.sides)
    if (head := member.neighbours) and member.head.layer is not None:
        noun, source = "prototype" if head.pooled else "training row", 1 + member.head.layer
        details = [counted(len(head.keys), noun)]
        layers.append(
            Layer(
                "neighbour head", len(head.keys), details, colour=HEAD_COLOUR, shape="diamond", bypass=source
            )
        )
        remarks.append(f"The {noun}s that are nearest in “{layers[source].name}” vote on the answer.")
    if len(member.predictors) > 1:
        remarks.append(f"It is trained from {len(member.predictors)} seeds, and averaged.")
    return Layers(member.words, layers, caption=" ".join(remarks))


def ends(schema: Schema, letters: str) -> tuple[Layer, Layer]:
    """Return a network's input and output layers."""
    targets, roles = (
        [column.name for column in schema.targets],
        list(zip(schema.columns, letters, strict=True)),
    )
    inputs, outputs = ([column.name for column, own in roles if own == side] for side in (INPUT, OUTPUT))
    return (
        columns_layer("inputs", inputs, targets, INPUT_COLOUR),
        columns_layer("outputs", outputs, targets, OUTPUT_COLOUR),
    )
