"""An estimator's settings, and the ready estimators."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from evo_core.families.estimator.expressions import written
from evo_core.space.kinds import Choices
from evo_core.tabular.validation import ValidationSettings
from evo_core.types import Record

Inputs = Literal["filled", "missing", "frame", "codes", "raw"]
Value = Annotated[str, BeforeValidator(written)]


class Interval(Record):
    """A parameter's range. With two whole numbers it is whole, unless the parameter's value is a float."""

    low: Value = Field(description="The least value.")
    high: Value = Field(description="The greatest value.")
    log: bool = Field(default=False, description="Search on a logarithmic scale.")


def _interval_or_choices(given: object) -> object:
    if isinstance(given, Mapping | Interval):
        return Interval.model_validate(given)
    return _CHOICES.validate_python(given)


_CHOICES = TypeAdapter(Choices[Value])
Searched = Annotated[Interval | tuple[str, ...], BeforeValidator(_interval_or_choices)]


class EstimatorSettings(ValidationSettings):
    """A scikit-learn estimator, fixed or with a search space."""

    estimator: Choices[Value] = Field(
        description="A ready estimator's name, a class by its full name, or a call of one. Of a classifier "
        "and a regressor in a list, each data set gets the one that suits it."
    )
    params: dict[str, Value] = Field(
        default_factory=dict, description="Fixed parameters, as in `set_params`."
    )
    space: dict[str, Searched] | None = Field(
        default=None,
        description="Parameters to search: for each a list of choices, or `low`, `high` and `log`.",
    )
    inputs: Inputs | None = Field(
        default=None, description="The form in which it gets the features. By default one that it accepts."
    )
    scale_target: bool | None = Field(default=None, description="Standardise numeric targets for the fit.")
    validated: bool | None = Field(
        default=None, description="`false` fits it once, without cross-validation. It then has no fitness."
    )
    keep_rows: bool | None = Field(
        default=None,
        description="Put the training rows into `model.npz`, so that it works without its folder.",
    )


def _log(low: float, high: float) -> dict[str, Any]:
    return {"low": low, "high": high, "log": True}


def _ready(classifier: str, regressor: str, **settings: Any) -> EstimatorSettings:
    return EstimatorSettings(estimator=(classifier, regressor), **settings)


READY = {
    "linear": _ready(
        "sklearn.linear_model.LogisticRegression(max_iter=300)",
        "sklearn.linear_model.Ridge",
        space={"C": _log(0.001, 100.0), "alpha": _log(0.001, 1000.0)},
    ),
    "forest": _ready(
        "sklearn.ensemble.RandomForestClassifier",
        "sklearn.ensemble.RandomForestRegressor",
        params={"n_estimators": 300},
        inputs="codes",
    ),
    "boosting": _ready(
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "sklearn.ensemble.HistGradientBoostingRegressor",
        inputs="codes",
    ),
    "mlp": _ready(
        "sklearn.neural_network.MLPClassifier",
        "sklearn.neural_network.MLPRegressor",
        params={"hidden_layer_sizes": (64,), "alpha": 0.1, "learning_rate_init": 0.003},
        space={
            "hidden_layer_sizes": [(width,) * depth for depth in (1, 2) for width in (16, 32, 64, 128)],
            "alpha": _log(1e-5, 10.0),
            "learning_rate_init": _log(3e-4, 3e-2),
        },
        scale_target=True,
    ),
    "lightgbm": _ready(
        "lightgbm.LGBMClassifier",
        "lightgbm.LGBMRegressor",
        params={"subsample_freq": 1, "n_jobs": 1, "verbose": -1, "force_col_wise": True},
        space={
            "n_estimators": _log(30, 500),
            "learning_rate": _log(0.01, 0.3),
            "num_leaves": _log(3, 64),
            "min_child_samples": _log(2, 50),
            "colsample_bytree": {"low": 0.4, "high": 1.0},
            "subsample": {"low": 0.5, "high": 1.0},
            "reg_lambda": _log(0.001, 10.0),
        },
        inputs="codes",
    ),
    "autogluon": _ready(
        "evo_core.families.estimator.autogluon.AutoGluonClassifier",
        "evo_core.families.estimator.autogluon.AutoGluonRegressor",
        inputs="raw",
        validated=False,  # it validates itself
    ),
}
EXTRAS = {"lightgbm": "LightGBM", "autogluon": "AutoGluon"}  # each is a ready name, a package and an extra


def spelt_out(settings: EstimatorSettings) -> EstimatorSettings:
    """Return settings in which a ready estimator's name has given way to what it stands for."""
    if (ready := READY.get(",".join(settings.estimator))) is None:
        return settings
    space = {name: gene for name, gene in (ready.space or {}).items() if name not in settings.params}
    given = {name: value for name, value in settings if value is not None}
    whole = {"estimator": ready.estimator, "params": ready.params | settings.params}
    return ready.model_copy(update={"space": space} | given | whole)
