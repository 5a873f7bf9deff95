"""The section `data` of the family `carving`."""

from typing import Annotated

from pydantic import Field

from evo_core.data.splits import SplitSettings
from evo_core.data.task import Task
from evo_core.io.limits import MAX_ROWS, MIN_ROWS
from evo_core.io.settings import TableSettings
from evo_core.learners.carving.genes import Side


class CarvingData(TableSettings):
    """A table, or an `.npz` file of arrays."""

    train_rows: int | None = Field(
        None, ge=MIN_ROWS, le=MAX_ROWS, description="Train on a sample of this many rows."
    )
    image_shape: Annotated[tuple[Side, ...], Field(min_length=2, max_length=3)] | None = Field(
        None, description="Height, width and perhaps channels: says that the features are pixels, by lines."
    )


CarvingTask = Task[CarvingData, SplitSettings]
