"""A run's model, as users hold it. Using it starts no Ray."""

import functools
import inspect
import os
import re
import reprlib
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from evo.config.documents import explain
from evo.running.folder import CONFIG, MODEL, RunFolder, StoredModel
from evo.running.model_file import model_from_bytes, model_to_bytes
from evo.storage.own_files import owner_of
from evo.storage.store import Location, open_store
from evo_core.errors import UserError, advice_as, listed
from evo_core.families import interface
from evo_core.io.frames import as_records, to_pandas
from evo_core.io.settings import ReadOptions, user_path
from evo_core.tabular.ensemble_model import EnsembleModel
from evo_core.tabular.model import TableModel

Table = pd.DataFrame | NDArray[Any] | Mapping[str, object] | Sequence[Mapping[str, object]] | Location
TABLES = ("members", "features")  # the properties
TABLE_FAMILIES = "`causal` or `carving`"


class Model:
    """A trained model of any family. Get one from `load_model`, or as an estimator's `model_`.

    A table is a DataFrame, an array, the path of a file, a record such as `{"age": 61}` or a list of records;
    columns match by name. Beside the methods below, a model has every further public method of its family's
    model: `dir(model)` lists them, and `help(model)` documents them. It pickles as its versioned model file.

    Args:
        model: The family's own model.
        family: The name of that family.
    """

    def __init__(self, model: interface.Model, family: str) -> None:
        self._model, self._family = model, family
        if not isinstance(model, TableModel):  # a family's own `explain`, say, keeps its own arguments
            for name in {
                "drift",
                "evaluate",
                "explain",
                "importances",
                "save",
                "predict_interval",
                "predict_set",
            } & set(self._own_methods()):
                setattr(self, name, self.__getattr__(name))
        # `help` shows an instance's own docstring in place of its class's.
        self.__doc__ = "\n\n".join(_help(self, name) for name in dir(self) if name[0] != "_")

    @property
    def members(self) -> pd.DataFrame:
        """Heaviest first, each member's `weight`, `learner`, `architecture` in words and `genome`.

        `seeds` is the number of trainings that it averages, and `neighbours` whether it has a neighbour head.
        """
        return pd.DataFrame(self._ensemble().member_rows())

    @property
    def features(self) -> pd.DataFrame:
        """The constructed columns: each one's `formula` in words, and its `gain`, the largest first.

        The gain is how much the held-out loss rises when that column is shuffled.
        """
        return pd.DataFrame(self._ensemble().feature_rows(), columns=["formula", "gain"])

    @advice_as("keyword")
    def predict(self, table: Table, **options: Any) -> pd.DataFrame:
        """Predict each row or image.

        Args:
            table: The rows to predict.
            **options: How the file is written, as in a config's `data`: `decimal=","`, `encoding="cp1252"`.

        Returns:
            A row per row of `table`: a column per target, then `p_<class>` for each class.
        """
        if isinstance(self._model, TableModel) and not options and (records := as_records(table)):
            return self._model.predict(records)  # a frame of them would take longer than the prediction
        return self._model.predict(self._read(table, **options))

    @advice_as("keyword")
    def predict_interval(self, table: Table, coverage: float = 0.9, **options: Any) -> pd.DataFrame:
        """Predict a range for each numeric target, which is wider where the model errs more.

        Args:
            table: The rows to predict.
            coverage: The share of rows, like the training rows, whose target is to lie within its range.
            **options: How the file is written, as for `predict`.

        Returns:
            A row per row of `table`, with the columns `<target>_low` and `<target>_high`.
        """
        return cast(pd.DataFrame, self._method("predict_interval")(self._read(table, **options), coverage))

    @advice_as("keyword")
    def predict_set(self, table: Table, coverage: float = 0.9, **options: Any) -> pd.DataFrame:
        """Predict the classes that cannot be ruled out. A row for which no class is likely enough gets none.

        With `model.threshold`, a set always holds the class that `predict` decides on.

        Args:
            table: The rows to predict.
            coverage: The share of rows, like the training rows, whose class is to be in its set.
            **options: How the file is written, as for `predict`.

        Returns:
            A row per row of `table`, with a column `in_<class>` of booleans for each class.
        """
        return cast(pd.DataFrame, self._method("predict_set")(self._read(table, **options), coverage))

    @advice_as("keyword")
    def evaluate(self, table: Table, **options: Any) -> dict[str, dict[str, float]]:
        """Score the model on labelled rows.

        Args:
            table: Rows that it has not learned from, with their targets. The column that `data.weight` named
                weighs them.
            **options: How the file is written, as for `predict`.

        Returns:
            `{"test": ..., "baseline": ...}`, each with the measures by name, as in `result.json`.
        """
        return cast(dict[str, dict[str, float]], self._method("evaluate")(self._read(table, **options)))

    @advice_as("keyword")
    def importances(self, table: Table | None = None, **options: Any) -> pd.Series:
        """Tell how much the model relies on each column.

        Args:
            table: Labelled rows to measure it on. By default it was measured in training, on held-out rows.
            **options: How the file is written, as for `predict`.

        Returns:
            By column, largest first: how much the log loss or the RMSE rises when that column is shuffled.
        """
        given = None if table is None else self._read(table, **options)
        return cast(pd.Series, self._method("importances")(given))

    @advice_as("keyword")
    def explain(
        self, table: Table, output: object = None, background: Table | None = None, **options: Any
    ) -> pd.DataFrame:
        """Split each row's prediction among its columns, as Shapley values.

        Args:
            table: The rows to explain. Each takes about 2,000 predictions.
            output: The class whose probability is explained, or the target. By default the positive one of
                two classes, each row's predicted one of more, or the first target.
            background: The rows to compare with, of which 100 are used. By default 32 made-up ones that stand
                for the training table.
            **options: How the file `table` is written, as for `predict`.

        Returns:
            A row per row of `table`: a column per feature, then `base_value`, the background's mean
            prediction. Together they add up to the row's prediction. Where the class differs by row, a last
            column, `explained`, names it. With text columns, `attrs["words"]` has for each row each text's
            words and their contributions, the largest first.
        """
        compared = None if background is None else self._read(background)
        return cast(pd.DataFrame, self._method("explain")(self._read(table, **options), output, compared))

    @advice_as("keyword")
    def drift(self, table: Table, **options: Any) -> pd.DataFrame:
        """Tell which columns have moved since training.

        Args:
            table: New rows. They need no targets.
            **options: How the file is written, as for `predict`.

        Returns:
            A row per feature, the most moved first. `drifted` is true if the change is both large and beyond
            chance. `distance` is its size from 0 to 1, `p_value` its chance, and `change` says it in words.
        """
        return cast(pd.DataFrame, self._method("drift")(self._read(table, **options)))

    def save(self, path: Location) -> None:
        """Write the model as one file, which `load_model` and every command open under any name.

        Args:
            path: The file, as a path or a URL. One that exists is replaced, unless it is a run's own.
        """
        parent, name = _file_at(path)
        if not name or ("://" not in parent and user_path(parent).joinpath(name).is_dir()):
            raise UserError(f"{os.fspath(path)} is a folder. Name a file, such as {MODEL} in it.")
        if owner := owner_of(f"{parent}/{name}" if "://" in parent else user_path(parent) / name):
            raise UserError(f"{os.fspath(path)} belongs to the run in {owner}. Choose another name.")
        open_store(parent).write(name, model_to_bytes(self._family, self._model))

    @advice_as("keyword")
    def impute(self, table: Table, **options: Any) -> pd.DataFrame:
        """Fill missing values. It takes the family `causal`, or `carving` without a target.

        Args:
            table: Rows with missing values. It may lack the target columns.
            **options: How the file is written, as for `predict`.

        Returns:
            A copy of `table` with its missing values filled.
        """
        return self._model.impute(self._read(table, **options))

    def best(self) -> "Model":
        """Take the best base estimator out of the ensemble.

        Returns:
            A model of that one alone.
        """
        return Model(self._model.best(), self._family)

    def log_prob(self, table: Table) -> pd.Series:
        """Score measurements given their actions. It takes the family `interventions`.

        Args:
            table: Rows of actions and measurements.

        Returns:
            The log-probability of each row's measurements.
        """
        return cast(pd.Series, self._method("log_prob", "`interventions`")(self._read(table)))

    def sample(self, actions: Table, n: int = 1, *, seed: int = 0) -> pd.DataFrame:
        """Draw measurements. It takes the family `interventions`.

        Args:
            actions: Rows of actions.
            n: The number of draws for each row.
            seed: Equal seeds give equal draws.

        Returns:
            Each row of `actions` `n` times, with the measurements drawn for it.
        """
        return cast(pd.DataFrame, self._method("sample", "`interventions`")(self._read(actions), n, seed))

    def edge_probabilities(self) -> pd.DataFrame:
        """Give the posterior over causal graphs. It takes the family `interventions`.

        Returns:
            The probability of an arrow from each row's name to each column's.
        """
        return cast(pd.DataFrame, self._method("edge_probabilities", "`interventions`")())

    def transform(self, table: Table) -> pd.DataFrame:
        """Compute learned features. It takes the family `carving`.

        Args:
            table: The rows to transform.

        Returns:
            The last hidden layer's activations, a row per row of `table`.
        """
        return cast(pd.DataFrame, self._method("transform", "`carving`")(self._read(table)))

    def masks(self, images: Table) -> list[NDArray[np.uint8]]:
        """Segment images. It takes the family `crf`.

        Args:
            images: A folder, an image file, an array, or a table with a column `image`.

        Returns:
            For each image, the class id of each of its pixels.
        """
        return cast(list[NDArray[np.uint8]], self._method("masks", "`crf`")(self._read(images)))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in self._own_methods():
            raise AttributeError(f"This model has no attribute {name!r}.", name=name, obj=self)
        method = getattr(self._model, name)
        signature = inspect.signature(method)

        @functools.wraps(method)
        def reading_tables(*args: Any, **kwargs: Any) -> Any:
            call = signature.bind(*args, **kwargs)
            for key, given in call.arguments.items():
                if given is not None and _takes_table(signature.parameters[key]):
                    call.arguments[key] = self._read(given)
            return method(*call.args, **call.kwargs)

        return reading_tables

    def __dir__(self) -> list[str]:
        """Without the methods that belong to other families."""
        usable = (name for name in super().__dir__() if name.startswith("_") or hasattr(self._model, name))
        tables = TABLES if isinstance(self._model, EnsembleModel) else ()
        return sorted({*usable, *self._own_methods(), "save", *tables})

    def __repr__(self) -> str:
        methods = ", ".join(name for name in dir(self) if not name.startswith("_"))
        return f"<evo.Model of the family {self._family!r}: {methods}>"

    def __getstate__(self) -> dict[str, bytes]:
        return {"file": model_to_bytes(self._family, self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a pickle of version 0.1, `_model` is a stand-in from `evo.storage.migrations.pickles`.
        content = state["_model"].file if "_model" in state else state["file"]
        family, model = model_from_bytes(content, "The pickled model")
        Model.__init__(self, model, family)

    def _own_methods(self) -> list[str]:
        """The public instance methods that the family's model adds to the interface."""
        hidden = {*dir(interface.Model), *getattr(self._model, "internal_methods", ())}
        methods = inspect.getmembers_static(type(self._model), inspect.isfunction)
        return [name for name, _ in methods if not name.startswith("_") and name not in hidden]

    def _read(self, given: Any, /, **options: Any) -> pd.DataFrame:
        if (frame := to_pandas(given)) is not None:
            if options:
                raise UserError(f"{listed(options)} describes a file, and this table is none.")
            return frame
        if not isinstance(given, np.ndarray | str | os.PathLike):
            raise UserError(
                "A table is a DataFrame, an array, a path, a record or a list of records. "
                f"This is {reprlib.repr(given)}."
            )
        try:
            how = ReadOptions(**options)
        except ValidationError as error:
            raise explain(error, ReadOptions) from None
        return self._model.read(given if isinstance(given, np.ndarray) else os.fspath(given), how)

    def _ensemble(self) -> EnsembleModel:
        if not isinstance(self._model, EnsembleModel):
            raise AttributeError  # Python then asks `__getattr__`, for a family's own of that name
        return self._model

    def _method(self, name: str, family: str = TABLE_FAMILIES) -> Any:
        if not hasattr(self._model, name):
            raise UserError(f"This model has no `{name}`. That takes a run of the family {family}.")
        return getattr(self._model, name)


def _help(model: Model, name: str) -> str:
    if name in TABLES and isinstance(model._model, EnsembleModel):
        return f"{name}\n{textwrap.indent(inspect.getdoc(getattr(Model, name)) or '', '    ')}"
    method = getattr(model, name)
    arguments = [
        each.replace(annotation=each.empty) for each in inspect.signature(method).parameters.values()
    ]
    return f"{name}{inspect.Signature(arguments)}\n{textwrap.indent(inspect.getdoc(method) or '', '    ')}"


def _takes_table(parameter: inspect.Parameter) -> bool:
    """An annotation may be a string that cannot be resolved, so it is matched as text."""
    is_frame = re.fullmatch(r"(<class ')?[\w.]*DataFrame('>)?( \| None)?", str(parameter.annotation))
    return parameter.name == "table" or bool(is_frame)


def _file_at(location: Location) -> tuple[str, str]:
    """Its folder and its name."""
    text = os.fspath(location).removeprefix("file://")
    if "://" in text:
        return text.rpartition("/")[::2]
    return (text, "") if text.endswith(("/", os.sep)) else (str(Path(text).parent), Path(text).name)


def open_model(location: Location) -> StoredModel:
    """Return the model in a file, or a run's."""
    (parent, name), text = _file_at(location), os.fspath(location)
    if "://" in parent:
        is_file = bool(name) and not parent.endswith(":/") and not open_store(location).read(CONFIG)
    else:
        is_file = bool(name) and os.path.isfile(user_path(parent) / name)  # noqa: PTH113
    if is_file and (content := open_store(parent).read(name)) is not None:
        return StoredModel(*model_from_bytes(content, text))
    return RunFolder(open_store(location)).stored_model()


def load_model(folder: Location) -> Model:
    """Open a model. An unfinished run gives its best so far, with a warning that names the generation.

    Args:
        folder: A run's folder, or a model file under any name, as a path or a URL.

    Returns:
        The model, ready to predict.

    Example:
        >>> import evo
        >>> config = evo.RunConfig(
        ...     data={"source": "sklearn:iris"}, search={"effort": 0.1}, execution={"backend": "local"}
        ... )
        >>> result = evo.run(config, "runs/flowers")
        >>> len(evo.load_model("runs/flowers").predict("sklearn:iris"))
        150
    """
    family, model, _ = open_model(folder)
    return Model(model, family)
