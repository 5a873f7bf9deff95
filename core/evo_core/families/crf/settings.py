"""The genome, the sections `data`, `split` and `model` of a config, and the limits on a data set's size."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evo_core.errors import UserError
from evo_core.families.crf.inference import NoisyOr
from evo_core.families.interface import Preset
from evo_core.io.settings import ReadOptions
from evo_core.space.kinds import Choices, Range
from evo_core.types import DataSettings, Record

Segmenter = Literal["superpixels", "quadtree"]
FactorName = Literal["noisy_or", "pairwise"]

APPEARANCE = ("colour", "texture", "gradients")
GROUPS = (*APPEARANCE, "position", "context")


class CrfGenome(Record):
    segmenter: Segmenter
    levels: int  # with the root and the leaves
    branching: int
    colour: bool
    texture: bool
    gradients: bool
    position: bool
    context: bool
    factor: FactorName
    shared_weights: bool  # whether all levels have the same
    miss: float  # 1 - theta: the chance that a child which is on fails to switch its parent on
    leak: float  # the chance that a parent is on without any child
    overlap: float  # eps: the weight of a leaf with several classes on
    l2: float
    weak_weight: float  # of an image without a mask

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(group for group in GROUPS if getattr(self, group))

    @property
    def noisy_or(self) -> NoisyOr | None:
        return NoisyOr(self.miss, self.leak) if self.factor == "noisy_or" else None


Learning = Literal["gradient", "em"]
Chance = Annotated[float, Field(ge=1e-6, le=0.9)]


class ImageSettings(DataSettings, ReadOptions):
    """Which folder to learn from. The options for reading apply to its labels.csv and classes.csv."""

    size: int = Field(
        128, ge=16, le=512, description="The longer side, in pixels, at which images are processed."
    )
    background: bool | None = Field(
        None, description="Whether a pixel may be of no class. By default it is inferred from the labels."
    )
    keep_masks: float = Field(1.0, ge=0, le=1, description="The share of the masks that the search may see.")
    keep_captions: bool = Field(
        True, description="Whether the search sees the images that are left without a mask."
    )


class ImageSplit(Record):
    """Shares of all images, for a part that the column `split` does not name."""

    test: float = Field(0.2, ge=0, le=0.5, description="The share of images in the test set.")
    validation: float = Field(0.15, gt=0, le=0.4, description="The share of images in the validation set.")


class CrfSettings(Record):
    leaves: int = Field(64, ge=4, le=1024, description="About how many regions of each image get a class.")
    dimensions: int = Field(320, ge=2, le=1024, description="The number of features of a region.")
    learning: Learning = Field("gradient", description="Maximise the likelihood directly, or by EM.")
    steps: int = Field(30, ge=1, le=1000, description="L-BFGS steps in each stage of training.")

    segmenter: Choices[Segmenter] = Field(
        ("superpixels", "quadtree"), description="How an image is cut into leaves."
    )
    levels: Range[Annotated[int, Field(ge=2, le=6)]] = Field(
        (2, 6), description="Levels of the tree, with the root and the leaves."
    )
    branching: Range[Annotated[int, Field(ge=2, le=8)]] = Field(
        (2, 8), description="The mean number of children of a region."
    )
    colour: Choices[bool] = Field((True,), description="Whether to use colour features.")
    texture: Choices[bool] = Field((True, False), description="Whether to use texture features.")
    gradients: Choices[bool] = Field((True, False), description="Whether to use histograms of gradients.")
    position: Choices[bool] = Field((True, False), description="Whether to use a leaf's position and extent.")
    context: Choices[bool] = Field(
        (True, False), description="Whether to use features of a leaf's surroundings."
    )
    factor: Choices[FactorName] = Field(
        ("noisy_or", "pairwise"),
        description="What ties a parent to its children: noisy-OR, or a learned table.",
    )
    shared_weights: Choices[bool] = Field(
        (False, True), description="Whether all levels have the same weights."
    )
    miss: Range[Chance] = Field(
        (1e-4, 0.3), description="The probability that a child fails to switch its parent on."
    )
    leak: Range[Chance] = Field(
        (1e-4, 0.3), description="The probability that a parent is on without any child."
    )
    overlap: Choices[Annotated[float, Field(ge=1e-6, le=1)]] = Field(
        (1.0, 0.1, 0.01), description="The weight of a leaf with several classes; 1 is no competition."
    )
    l2: Range[Annotated[float, Field(ge=1e-4, le=1e4)]] = Field(
        (0.01, 10.0), description="The L2 penalty on the weights."
    )
    weak_weight: Range[Annotated[float, Field(ge=1e-3, le=100)]] = Field(
        (0.1, 3.0), description="The weight of an image without a mask."
    )

    @model_validator(mode="after")
    def _sees_something(self) -> Self:
        if not any((*self.colour, *self.texture, *self.gradients)):
            raise ValueError("at least one of colour, texture and gradients must be allowed")
        return self


PRESETS = {
    "default": Preset(
        CrfSettings, {"search": {"population": 8, "generations": 5, "elites": 2}}, ImageSettings, ImageSplit
    )
}


MIN_IMAGES, MAX_IMAGES = 5, 50_000
MAX_FILE_PIXELS = 80_000_000
MAX_WORKING_PIXELS = 200_000_000  # every worker holds about 20 bytes for each
MAX_FEATURE_CELLS = 250_000_000


def check_work(images: int, size: int, settings: CrfSettings) -> None:
    """This needs no image, so that too large a folder is refused before any is opened."""
    cells = settings.leaves * settings.dimensions
    for most, given, fix in (
        (MAX_IMAGES, "", ""),
        (MAX_WORKING_PIXELS // size**2, f" at a size of {size}", ", or lower data.size"),
        (MAX_FEATURE_CELLS // cells, " with this model", ", or lower model.leaves or model.dimensions"),
    ):
        if images > most:
            raise UserError(f"There are {images:,} images; the limit{given} is {most:,}. Use fewer{fix}.")
