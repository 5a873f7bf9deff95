"""How many and how large the images may be."""

from evo_core.errors import UserError
from evo_core.families.crf.settings import CrfSettings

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
