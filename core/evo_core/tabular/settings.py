"""The section `model` of each preset: a list of learners, and the ranges of their genes."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from evo_core.features.formulas import KINDS, Kind
from evo_core.learners.carving.genes import CarvingSettings
from evo_core.learners.network.genes import DeepSettings
from evo_core.learners.roles import DIRECTION, Direction, RoleSettings
from evo_core.learners.shallow.genes import ShallowSettings
from evo_core.space.kinds import Choices, Positive
from evo_core.tabular.validation import ValidationSettings

TargetTransform = Literal["none", "log"]
LearnerName = Annotated[str, AfterValidator(lambda name: "trees" if name == "steps" else name)]
FeatureKinds = Annotated[
    tuple[Kind, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else () if given is False else given),
]
KINDS_HELP = "The learners to search: deep, trees, shallow, linear, carving, or one that you registered."
FEATURES_HELP = f"The kinds of column that may be constructed, of {', '.join(KINDS)}; `[]` for none."
ENSEMBLE_HELP = "The most genomes in the final model."


class PipelineSettings(ValidationSettings, RoleSettings):
    """What every preset has. A range or a list is searched, and one value fixes a gene."""

    # On a nominal core and at 1,000 rows. If None, trials grow with the effort; else only their number does.
    trial_seconds: ClassVar[float | None] = None

    direction: Direction | None = Field("any", description=DIRECTION)
    kinds: Choices[LearnerName] = Field(("deep", "trees", "shallow", "linear"), description=KINDS_HELP)
    features: FeatureKinds = Field(("text",), description=FEATURES_HELP)
    ensemble: int = Field(40, ge=1, le=100, description=ENSEMBLE_HELP)
    role_cost: float = Field(
        3.0, ge=0, description="The evidence, in nats, that each departure from the plain roles must bring."
    )
    target_transform: Choices[TargetTransform] | None = Field(
        ("none",), description="Learn numeric targets as they are (none), or their logarithms (log)."
    )
    prediction_cost: Positive | None = Field(
        None,
        description="Microseconds of a nominal core that the ensemble may take for each row of a large "
        "table. Under the default preset 40, times the square root of an effort above 1.",
    )

    def for_learners(self) -> dict[str, Any]:
        """The learners' keys that are not at their defaults."""
        own = {name: field for name, field in type(self).model_fields.items() if name not in PIPELINE_KEYS}
        return {name: value for name, field in own.items() if (value := getattr(self, name)) != field.default}


PIPELINE_KEYS = set(PipelineSettings.model_fields)


class DefaultPreset(DeepSettings, ShallowSettings, PipelineSettings):
    """Networks, trees and linear models. A range or a list is searched, and one value fixes a gene."""

    folds: int | None = Field(
        None,
        ge=1,
        le=20,
        description="Folds of cross-validation; 1 holds out a fifth of the rows. "
        "By default they follow from the table's size and the effort.",
    )
    features: FeatureKinds = Field(tuple(KINDS), description=FEATURES_HELP)
    target_transform: Choices[TargetTransform] | None = Field(
        None,
        description="Learn numeric targets as they are (none), or their logarithms (log). "
        "By default both are tried for a skewed target without negative values.",
    )


class ShallowPreset(ShallowSettings, PipelineSettings):
    """Networks of one hidden layer. A range or a list is searched, and one value fixes a gene."""

    trial_seconds = 0.22
    kinds: Choices[LearnerName] = Field(("shallow",), description=KINDS_HELP)
    ensemble: int = Field(10, ge=1, le=100, description=ENSEMBLE_HELP)


class CarvingPreset(CarvingSettings, PipelineSettings):
    """Carved networks. A range or a list is searched, and one value fixes a gene."""

    trial_seconds = 0.5
    kinds: Choices[LearnerName] = Field(("carving",), description=KINDS_HELP)
    ensemble: int = Field(5, ge=1, le=100, description=ENSEMBLE_HELP)
    pareto: bool = Field(False, description="Minimise the number of parameters as well as the loss.")
