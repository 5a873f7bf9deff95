"""The model of any table family: a weighted ensemble of base estimators, with the encoding of its table.

Workers import this module, so pandas, which only the driver needs, is imported where it is used.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from evo_core.batches import row_blocks
from evo_core.bundle import Bundle
from evo_core.data.encoded_schema import EncodedSchema
from evo_core.data.schema import Schema
from evo_core.data.texts import Texts
from evo_core.errors import DataWarning, UserError, counted, quoted, suggest
from evo_core.model import Model
from evo_core.randomness import stream
from evo_core.tabular.assessment import features_and_truth, measured
from evo_core.tabular.calibration import tempered
from evo_core.tabular.conformal import Conformal
from evo_core.tabular.decision import class_index
from evo_core.tabular.drift import compare
from evo_core.tabular.explanations import (
    blank_texts,
    explain_row,
    loss_rises,
    rows_to_shuffle,
    shuffled_losses,
    with_text_places,
)
from evo_core.tabular.metrics import Decision
from evo_core.tabular.reasons import Part, Reason
from evo_core.tabular.record import ValidationRecord
from evo_core.threads import one_blas_thread
from evo_core.types import Floats

if TYPE_CHECKING:
    import pandas as pd

    from evo_core.io.frames import Records


SHUFFLED_PREDICTIONS = 200_000  # for importances on a table of the user's
MOST_BACKGROUND_ROWS = 100
BASE_VALUE, EXPLAINED, WORDS = "base_value", "explained", "words"
NO_RECORD = "One from version 0.1 has none, nor has the best base estimator alone."
BLOCK_ROWS, BLOCK_CELLS = 8192, 2_000_000  # the most that are encoded at a time


class BaseEstimator(Protocol):
    """One trained genome of an ensemble."""

    def predict(self, rows: Floats, /) -> Floats:
        """Probabilities (classes, rows) or encoded values (targets, rows)."""

    def to_bundle(self) -> Bundle:
        """The stored form."""


Estimator = TypeVar("Estimator", bound=BaseEstimator, covariant=True)


@dataclass(frozen=True)
class TableModel(Model, Generic[Estimator]):
    """Predicts from frames or from parsed rows. A subclass adds `to_bundle`, and may override `encode`.

    Parsed rows are (rows, columns) in the schema's order, with a category as its index and NaN for a
    missing value.

    Args:
        encoded: The table's schema and encoding.
        estimators: The base estimators, the best genome's first.
        weights: Each one's share of the average.
        inverse_temperature: Calibrates the averaged probabilities.
        slopes: Of the curve that calibrates them too, if there is one.
        record: What the model keeps of its validation.
    """

    # `evo.Model` offers a model's other public methods to the user.
    internal_methods: ClassVar[tuple[str, ...]] = (
        *("predict_numbers", "predict_values", "average", "encode", "ready", "in_blocks"),
        *("complete", "complete_values", "best_network"),
        *("assess", "labelled_rows", "output_names", "abilities", "filled", "reasons"),
    )

    encoded: EncodedSchema
    estimators: Sequence[Estimator]
    weights: Sequence[float]
    inverse_temperature: float = field(default=1.0, metadata={"key": "sharpness"})  # as format 1 has it
    slopes: Sequence[float] = field(default=(), kw_only=True)
    record: ValidationRecord = field(default_factory=ValidationRecord, kw_only=True)

    @property
    def schema(self) -> Schema:
        """The columns that the model reads and predicts."""
        return self.encoded.schema

    @property
    def decision(self) -> Decision:
        """How its probabilities become a class."""
        return self.record.decision

    def predict(self, table: pd.DataFrame | Records) -> pd.DataFrame:
        """A column for each target, then `p_<class>`. `evo.Model` documents this and the next methods."""
        from evo_core.data.frames import prediction_frame

        if not self.schema.targets:
            raise UserError(
                "This model was trained without a target. It can fill missing values: use impute."
            )
        predicted = self.predict_numbers(table)
        said = self.decision.decide(predicted) if self.encoded.classes else None
        return prediction_frame(self.schema, table, predicted, said)

    def predict_interval(self, table: pd.DataFrame, coverage: float = 0.9) -> pd.DataFrame:
        """The columns `<target>_low` and `<target>_high`."""
        import pandas as pd

        conformal, (features, texts) = self._conformal("intervals"), self._parsed(table)
        predicted, encode = self.predict_values(features, texts), self.encoded.encoder.encode
        names = [f"{target.name}_{end}" for target in self.schema.targets for end in ("low", "high")]
        reach = np.empty_like(predicted)
        for block in row_blocks(len(features), len(self.encoded.owners), BLOCK_CELLS):
            units = encode(features[block])[:, : self.encoded.targets.start]
            reach[:, block] = conformal.half_widths(features[block], units, predicted[:, block], coverage)
        is_amount = [[target.range is not None and target.range[0] >= 0] for target in self.schema.targets]
        low = np.maximum(predicted - reach, np.where(is_amount, np.minimum(predicted, 0), -np.inf))
        ends = np.stack([low.T, (predicted + reach).T], axis=2).reshape(len(features), len(names))
        return pd.DataFrame(ends, index=table.index, columns=names)

    def predict_set(self, table: pd.DataFrame, coverage: float = 0.9) -> pd.DataFrame:
        """A column `in_<class>` for each class."""
        import pandas as pd

        conformal, (features, texts) = self._conformal("sets"), self._parsed(table)
        sets = conformal.sets(features, self.predict_values(features, texts), self.decision, coverage)
        names = [f"in_{label}" for label in self.schema.targets[0].categories]
        return pd.DataFrame(sets.T, index=table.index, columns=names)

    def drift(self, table: pd.DataFrame) -> pd.DataFrame:
        """By column, the most moved first: `drifted`, `distance`, `p_value` and `change`."""
        import pandas as pd

        from evo_core.data.frames import texts_of
        from evo_core.data.parse import parse_rows

        if not self.record.summaries:
            raise UserError(
                "This model keeps no summaries of its training table to compare with. Train it again."
            )
        columns = self.schema.features
        values, _ = parse_rows(table, columns)  # its notes tell of the very changes that are asked for
        if not len(values):
            raise UserError("The table has no rows.")
        found = compare(self.record.summaries, columns, values, texts_of(table, self.schema))
        frame = pd.DataFrame(found, pd.Index([column.name for column in columns], name="column"))
        return frame.sort_values(["drifted", "distance"], ascending=False, kind="stable")

    def filled(self, table: pd.DataFrame, complete: Callable[[Floats], Floats]) -> pd.DataFrame:
        """What `impute` returns: `complete` fills the parsed features, and `predict` the targets."""
        from evo_core.data.frames import filled_frame, texts_of

        def completed(values: Floats) -> Floats:
            full, width = complete(values), len(self.schema.features)
            if len(gappy := np.flatnonzero(np.isnan(values[:, width:]).any(axis=1))):
                said = self.predict_values(values[gappy, :width], texts_of(table.iloc[gappy], self.schema))
                full[gappy, width:] = self.decision.decide(said)[:, None] if self.encoded.classes else said.T
            return full

        return filled_frame(self.schema, table, completed)

    def evaluate(self, table: pd.DataFrame) -> dict[str, dict[str, float]]:
        """`test` and `baseline`, as in `result.json`."""
        sections = self.assess(table)
        return {name: sections[name] for name in ("test", "baseline")}

    def assess(self, table: pd.DataFrame) -> dict[str, Any]:
        """Like `evaluate`, with the further sections of `assessment.measured`."""
        values, texts, weights = self.labelled_rows(table)
        return measured(self, values, weights, texts=texts)

    def importances(self, table: pd.DataFrame | None = None) -> pd.Series:
        """The rise of the loss when each column is shuffled, largest first."""
        import pandas as pd

        self._need_target("importances")
        names, rises = [column.name for column in self.schema.features], self.record.importances
        if table is not None:
            values, texts, weights = self.labelled_rows(table)
            rng = stream(0, "importances")
            some = rows_to_shuffle(np.arange(len(values)), len(names), SHUFFLED_PREDICTIONS, rng)
            rows, truth = features_and_truth(self, values[some])
            weights = None if weights is None else weights[some]
            shuffled = with_text_places(self.predict_values, rows, texts.only(some))
            losses = shuffled_losses(*shuffled, len(names), truth, weights, SHUFFLED_PREDICTIONS)
            rises = loss_rises([losses], [1], bool(self.encoded.classes))
        elif not len(rises):
            raise UserError(
                f"This model has no importances of its own. {NO_RECORD} Nor has a model of images. "
                "Measure them on labelled rows that it has not seen: `model.importances(table)`."
            )
        series = pd.Series(rises, pd.Index(names, name="column"), name="importance")
        return series.sort_values(ascending=False, kind="stable")

    def explain(
        self, table: pd.DataFrame, output: object = None, background: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Each column's contribution to each row, then `base_value`. `attrs["explained"]` names their sum."""
        import pandas as pd

        self._need_target("explanations")
        (features, texts), usual, names = (
            self._parsed(table),
            self._background(background),
            self.output_names(),
        )
        is_by_row = output is None and self.encoded.classes > 2
        outputs = (
            self.predict_values(features, texts).argmax(axis=0)
            if is_by_row
            else np.full(len(features), self._output(output))
        )
        columns = [column.name for column in self.schema.features]
        strings = {at: texts.strings(at) for at in self.schema.text_columns}
        contributions, words = np.empty(features.shape), []
        for row, which in enumerate(outputs.tolist()):
            cells = {at: own[row] for at, own in strings.items()}
            contributions[row], found = explain_row(self.predict_values, which, features[row], cells, usual)
            words.append({columns[at]: dict(own) for at, own in found.items()})
        frame = pd.DataFrame(contributions, table.index, columns)
        frame.insert(frame.shape[1], BASE_VALUE, self.predict_values(usual).mean(axis=1)[outputs], True)
        if is_by_row:
            frame.insert(frame.shape[1], EXPLAINED, np.array(names, object)[outputs], True)
        frame.attrs[EXPLAINED] = (
            "the predicted class's probability" if is_by_row else names[self._output(output)]
        )
        frame.attrs |= {WORDS: words} if strings else {}
        return frame

    def reasons(self, table: pd.DataFrame, explanation: pd.DataFrame, most: int = 5) -> list[Reason]:
        """What `explain` gave for a table, cut to the `most` columns, and words, that moved each row most."""
        from evo_core.data.parse import locate

        columns, classes = self.schema.features, self.schema.targets[0].categories
        cells = [own.strings() for _, _, own in locate(table, columns)]
        is_by_row, words = explanation.shape[1] > len(columns) + 1, explanation.attrs.get(WORDS)
        outputs = explanation.iloc[:, -1] if is_by_row else [explanation.attrs[EXPLAINED]] * len(table)
        numbers, found = explanation.iloc[:, : len(columns) + 1].to_numpy(float), []
        for row, (output, (*shares, base)) in enumerate(zip(outputs, numbers.tolist(), strict=True)):
            order = sorted(range(len(columns)), key=lambda at: -abs(shares[at]))
            parts = tuple(
                Part(
                    column=columns[at].name,
                    cell=cells[at][row],
                    contribution=shares[at],
                    words=tuple(words[row].get(columns[at].name, {}).items())[:most] if words else (),
                )
                for at in order[:most]
                if shares[at]
            )
            explained = f"the probability of {quoted(output.removeprefix('p_'))}" if classes else output
            rest, total = sum(shares[at] for at in order[most:]), base + sum(shares)
            found.append(Reason(explained=explained, base=base, prediction=total, parts=parts, rest=rest))
        return found

    def abilities(self) -> list[str]:
        """Those of the methods above that work without further arguments, beside `predict`."""
        record, uncertainty = self.record, "predict_set" if self.encoded.classes else "predict_interval"
        needs = {
            "evaluate": len(self.schema.targets),
            "importances": record.importances.size,
            "explain": record.background.size,
            "drift": len(record.summaries),
            uncertainty: record.conformal.conformal_scores.size,
        }
        return [name for name, has in needs.items() if has]

    def output_names(self) -> list[str]:
        """The columns of `predict` that hold numbers."""
        targets = self.schema.targets
        return [f"p_{label}" for label in targets[0].categories] or [target.name for target in targets]

    def labelled_rows(self, table: pd.DataFrame) -> tuple[Floats, Texts, Floats | None]:
        """The rows that have a known target and a weight above zero.

        Returns:
            Parsed rows (rows, features + targets), their texts, and their weights if any.
        """
        from evo_core.data.frames import parsed, texts_of
        from evo_core.data.inference import read_weights
        from evo_core.io.cells import Origin, cells_at
        from evo_core.io.names import find_name, unique_names

        self._need_target("scores")
        values, origin, weights = parsed(table, self.schema.columns), Origin.of(table), None
        names, column = unique_names(table.columns)[0], self.record.weight_column or origin.weight
        if column and (name := find_name(column, names)):
            weights = read_weights(cells_at(table, names.index(name), name, origin))
        elif column:
            warnings.warn(
                f"There is no column {column!r}, so all rows weigh alike.", DataWarning, stacklevel=4
            )
        is_known = ~np.isnan(values[:, len(self.schema.features) :]).any(axis=1)
        if unknown := int((~is_known).sum()):
            warnings.warn(
                f"Left out {counted(unknown, 'row')} without a known target.", DataWarning, stacklevel=4
            )
        if not (kept := is_known if weights is None else is_known & (weights > 0)).any():
            raise UserError("The table has no row with a known target and a weight above zero.")
        texts = texts_of(table, self.schema).only(np.flatnonzero(kept))
        return values[kept], texts, None if weights is None else weights[kept]

    def predict_numbers(self, table: pd.DataFrame | Records) -> Floats:
        """Like `predict_values`, from a frame or records."""
        return self.predict_values(*self._parsed(table))

    def predict_values(self, features: Floats, texts: Texts | None = None) -> Floats:
        """Predict parsed rows. Without `texts`, each text is taken to be empty.

        Returns:
            Calibrated probabilities (classes, rows), or values (targets, rows) in the table's own units.
        """
        if texts is None or not len(texts.columns):
            texts = blank_texts(self.schema.text_columns, len(features))
        predicted = self.average(features, texts).T
        if self.encoded.classes:
            return tempered(predicted, self.inverse_temperature, self.slopes)
        return self.encoded.unscale(predicted)

    def average(self, features: Floats, texts: Texts | None = None) -> Floats:
        """The base estimators' weighted mean (rows, outputs), neither calibrated nor decoded."""

        def of_block(rows: Floats) -> Floats:
            pairs, rows = zip(self.weights, self.estimators, strict=True), self.ready(rows)
            parts = [weight * estimator.predict(rows).astype(float) for weight, estimator in pairs if weight]
            return np.asarray(np.sum(parts, axis=0).T)

        return self.in_blocks(of_block, features, self.encoded.outputs)

    def encode(self, values: Floats) -> Floats:
        """What the base estimators read.

        It is float64, where BLAS's rounding, which depends on a row's position, is too small to matter.
        """
        return self.encoded.encoder.encode(values).astype(float)

    def ready(self, rows: Floats) -> Floats:
        """A last step before the base estimators predict. It may change the rows in place."""
        return rows

    def in_blocks(self, work: Callable[[Floats], Floats], values: Floats, width: int) -> Floats:
        """Encode rows and work on them a block at a time, so that memory does not grow with the table.

        Returns:
            (rows, width)
        """
        results = np.empty((len(values), width))
        size = max(1, min(BLOCK_ROWS, BLOCK_CELLS // len(self.encoded.owners)))
        with one_blas_thread():
            for start in range(0, len(values), size):
                results[start : start + size] = work(self.encode(values[start : start + size]))
        return results

    def best(self) -> Self:
        """The model of the best genome alone. The ensemble's errors and importances do not hold for it."""
        first, record = (
            self.estimators[:1],
            replace(self.record, conformal=Conformal(), importances=np.empty(0)),
        )
        return replace(
            self,
            estimators=first,
            weights=[1.0] * len(first),
            inverse_temperature=1.0,
            slopes=(),
            record=record,
        )

    def _parsed(self, table: pd.DataFrame | Records) -> tuple[Floats, Texts]:
        from evo_core.data.frames import parsed, texts_of

        return parsed(table, self.schema.features), texts_of(table, self.schema)

    def _need_target(self, wanted: str) -> None:
        if not self.schema.targets:
            raise UserError(f"This model was trained without a target, so it gives no {wanted}.")

    def _conformal(self, wanted: str) -> Conformal:
        self._need_target(f"prediction {wanted}")
        if wanted != (given := "sets" if self.encoded.classes else "intervals"):
            raise UserError(f"A model for {self.schema.task} gives {given}: use `predict_{given[:-1]}`.")
        if not self.record.conformal.conformal_scores.size:
            raise UserError(f"Prediction {wanted} need the model's out-of-fold errors. {NO_RECORD}")
        return self.record.conformal

    def _output(self, asked: object) -> int:
        """A class or a target, by its own name or by its column's in `predict`."""
        names, classes = self.output_names(), self.schema.targets[0].categories
        if asked is None:
            return self.decision.positive if classes else 0
        if str(asked) in names and str(asked) not in classes:
            return names.index(str(asked))
        if not classes:
            raise UserError(f"The model has no target {asked!r}. {suggest(str(asked), names)}")
        return class_index(str(asked), classes, "The output to explain")

    def _background(self, table: pd.DataFrame | None) -> Floats:
        from evo_core.data.frames import parsed

        if table is None and not len(self.record.background):
            raise UserError(
                "A model from version 0.1 keeps no typical rows to compare with. Give it some, such as its "
                "training table: `--background FILE`, or `background=` in Python."
            )
        if table is None:
            return self.record.background
        if not len(rows := parsed(table, self.schema.features)):
            raise UserError("The background has no rows.")
        return rows[np.sort(stream(0, "background").permutation(len(rows))[:MOST_BACKGROUND_ROWS])]


def evaluate(model: TableModel[Any], searched: Floats, test: Floats) -> dict[str, Any]:
    """Return the sections of a result for unweighted rows."""
    sections = (
        measured(model, test, None) if len(test) and model.schema.targets else {"test": {}, "baseline": {}}
    )
    return sections | {"rows": {"search": len(searched), "test": len(test)}}
