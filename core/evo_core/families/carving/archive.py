"""NumPy's `.npz` and `.npy` files. Sizes are checked from the headers, before any array is unpacked."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, Self

from numpy.lib import format as npy
from numpy.typing import NDArray

from evo_core.errors import UserError, listed, quoted
from evo_core.io.limits import MAX_CELLS, MAX_ROWS
from evo_core.io.settings import user_path

HEADER_BYTES = 16_384
MAX_BYTES = 8 * MAX_CELLS
SPELLINGS = {
    "x": "x|images?|imgs?|data|features|inputs?",
    "y": "y|labels?|targets?",
    "train": "train|training|",
    "val": "val|valid|validation|dev",
    "test": "test|testing",
}
CLASS_NAMES = "classnames|classes|labelnames|targetnames"


def is_archive(source: str) -> bool:
    """Whether the path names a NumPy file."""
    return source.lower().endswith((".npz", ".npy"))


def usual_name(name: str) -> str | None:
    """`x_train` for `X_train`, `trainX`, `train_images` or plain `x`, and so on."""
    letters = re.sub(r"[\W_]", "", name.lower())
    for kind in ("x", "y"):
        for part in ("train", "val", "test"):
            first, second = f"(?:{SPELLINGS[kind]})", f"(?:{SPELLINGS[part]})"
            if re.fullmatch(f"{first}{second}|{second}{first}", letters):
                return f"{kind}_{part}"
    return "class_names" if re.fullmatch(CLASS_NAMES, letters) else None


class Archive:
    """The arrays of an open file, by their usual names."""

    def __init__(self, source: str, openers: Mapping[str, Callable[[], IO[bytes]]]) -> None:
        self.source, self._openers = source, openers
        self.names: dict[str, str] = {}  # from the usual name to the file's own
        for name in openers:
            usual = usual_name(name) or ("x_train" if len(openers) == 1 else None)
            if usual and self.names.setdefault(usual, name) != name:
                both = f"{quoted(self.names[usual])} and {quoted(name)}"
                raise UserError(f"In {source}, both {both} could be {usual}. Keep one of them.")
        self.others = [name for name in openers if name not in self.names.values()]

    @classmethod
    @contextmanager
    def open(cls, source: str) -> Iterator[Self]:
        """Open the file `source` for the length of a `with` block."""
        path = user_path(source)
        with _explained(source), path.open("rb") as file:
            is_single = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_single:
            yield cls(source, {"x": lambda: path.open("rb")})
            return
        with _explained(source):
            zipped = zipfile.ZipFile(path)
        with zipped:
            estimators = [name for name in zipped.namelist() if name.endswith(".npy")]
            yield cls(source, {name.removesuffix(".npy"): partial(zipped.open, name) for name in estimators})

    def contents(self) -> str:
        """A sentence that lists the arrays, for an error message."""
        return f"It holds {listed(self._openers, 12) or 'no array'}."

    def load(self, wanted: Mapping[str, int]) -> dict[str, NDArray[Any]]:
        """`wanted` gives usual names, each with the most numbers that one of its rows may hold."""
        headers = {usual: self._header(self.names[usual], most) for usual, most in wanted.items()}
        cells, size = (sum(header[k] for header in headers.values()) for k in (0, 1))
        if cells > MAX_CELLS or size > MAX_BYTES:
            raise UserError(
                f"The arrays in {self.source} have {cells:,} cells in {size:,} bytes; the limits are "
                f"{MAX_CELLS:,} and {MAX_BYTES:,}. Save a sample of the rows."
            )
        arrays = {}
        for usual in wanted:
            with _explained(self.source), self._openers[self.names[usual]]() as stream:
                arrays[usual] = npy.read_array(stream, allow_pickle=False)
        return arrays

    def _header(self, name: str, widest: int) -> tuple[int, int]:
        """The array's cells and bytes."""
        with _explained(self.source), self._openers[name]() as stream:
            head = io.BytesIO(stream.read(HEADER_BYTES))
            read = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read(head)
        what = f"{quoted(name)} in {self.source}"
        if dtype.hasobject:
            raise UserError(
                f"{what} holds Python objects, which only unpickling could read, and that can run code. "
                "Save it as .astype(str) or .astype(float), with rows of one size."
            )
        if not shape or min(shape) < 0 or not dtype.itemsize:
            raise UserError(f"{what} has no rows: its shape is {shape}.")
        if shape[0] > MAX_ROWS:
            raise UserError(
                f"{what} has {shape[0]:,} rows; the limit is {MAX_ROWS:,}. Save a sample of them."
            )
        if (width := math.prod(shape[1:])) > widest:
            raise UserError(
                f"{what} has the shape {shape}, so {width:,} numbers in a row; the limit is {widest:,}. "
                "The rows go along the first axis. Shrink images that are larger."
            )
        return shape[0] * width, shape[0] * width * dtype.itemsize


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"There is no file {source}.") from None
    except Exception as error:  # zipfile, its three decompressors and NumPy each have errors of their own
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Can't read {source}: {error.strerror}.") from None
        raise UserError(
            f"{source} is damaged, or is not a file that numpy.savez wrote: {str(error)[:200].rstrip('.')}."
        ) from None
