"""The sections `data`, `split` and `model` of a config."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evo_core.data.settings import ReadOptions
from evo_core.families.crf.genome import FactorName, Segmenter
from evo_core.families.interface import Preset
from evo_core.genes.kinds import Choices, Range
from evo_core.types import DataSettings, Record

Learning = Literal["gradient", "em"]
Chance = Annotated[float, Field(ge=1e-6, le=0.9)]


class ImageSettings(DataSettings, ReadOptions):
    """Which folder to learn from. The options for reading apply to its labels.csv and classes.csv."""

    size: int = Field(128, ge=16, le=512)  # the longer side, in pixels, at which images are worked on
    background: bool | None = None  # whether a pixel may be of no class; None is settled from the labels
    keep_masks: float = Field(1.0, ge=0, le=1)  # the share of the masks that the search may see
    keep_captions: bool = True  # whether it sees the images that are left without a mask


class ImageSplit(Record):
    """Shares of all images, for a part that the column `split` does not name."""

    test: float = Field(0.2, ge=0, le=0.5)
    validation: float = Field(0.15, gt=0, le=0.4)


class CrfSettings(Record):
    leaves: int = Field(64, ge=4, le=1024)  # about as many regions of each image get a class
    dimensions: int = Field(320, ge=2, le=1024)  # features of a region
    learning: Learning = "gradient"
    steps: int = Field(30, ge=1, le=1000)  # of L-BFGS, in a stage of training

    segmenter: Choices[Segmenter] = ("superpixels", "quadtree")
    levels: Range[Annotated[int, Field(ge=2, le=6)]] = (2, 6)
    branching: Range[Annotated[int, Field(ge=2, le=8)]] = (2, 8)
    colour: Choices[bool] = (True,)
    texture: Choices[bool] = (True, False)
    gradients: Choices[bool] = (True, False)
    position: Choices[bool] = (True, False)
    context: Choices[bool] = (True, False)
    factor: Choices[FactorName] = ("noisy_or", "pairwise")
    shared_weights: Choices[bool] = (False, True)
    miss: Range[Chance] = (1e-4, 0.3)
    leak: Range[Chance] = (1e-4, 0.3)
    overlap: Choices[Annotated[float, Field(ge=1e-6, le=1)]] = (1.0, 0.1, 0.01)
    l2: Range[Annotated[float, Field(ge=1e-4, le=1e4)]] = (0.01, 10.0)
    weak_weight: Range[Annotated[float, Field(ge=1e-3, le=100)]] = (0.1, 3.0)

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
