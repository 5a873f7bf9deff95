"""Where tables come from: files, scikit-learn, OpenML and generators."""

from collections.abc import Sequence

import pandas as pd

from evo_core.data.arff import read_arff
from evo_core.data.delimited import read_delimited
from evo_core.data.named import NAMED_SOURCES
from evo_core.data.origin import Origin
from evo_core.data.parquet import read_parquet
from evo_core.data.paths import user_path
from evo_core.data.settings import ReadOptions
from evo_core.data.workbook import read_workbook
from evo_core.errors import UserError

_READERS = {
    ".arff": read_arff,
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], read_workbook),
}


def is_named(source: str) -> bool:
    """Whether a source is a name such as `sklearn:iris`, and not a path."""
    scheme, colon, _ = source.partition(":")
    return bool(colon) and scheme in NAMED_SOURCES


def read_source(
    source: str, options: ReadOptions, seed: int = 0, targets: Sequence[str] = ()
) -> pd.DataFrame:
    """The cells of text files and workbooks stay text, exactly as they were spelt."""
    scheme, _, name = source.partition(":")
    frame = NAMED_SOURCES[scheme](name, seed, targets) if is_named(source) else _read_file(source, options)
    given = options.model_dump(include={"day_first", "missing"}, exclude_none=True)
    return Origin.of(frame).model_copy(update=given).stamp(frame)


def default_targets(source: str, frame: pd.DataFrame) -> tuple[str, ...]:
    return Origin.of(frame).targets if is_named(source) else ()


def _read_file(source: str, options: ReadOptions) -> pd.DataFrame:
    path = user_path(source)
    if path.suffix.lower() in (".npz", ".npy"):
        raise UserError(f"{source} holds arrays, not a table. Only the family `carving` reads those.")
    if path.is_dir():
        raise UserError(f"{source} is a folder, not a table. Only the family `crf` reads folders, of images.")
    try:
        return _READERS.get(path.suffix.lower(), read_delimited)(path, options)
    except FileNotFoundError:
        raise UserError(
            f"There is no file {source}. Give the path of a table, or a name such as "
            "sklearn:breast_cancer, openml:37 or generator:wiering."
        ) from None
    except OSError as error:
        raise UserError(f"Can't read {source}: {error.strerror or error}.") from None
    except UnicodeError:
        raise UserError(
            f"{source} is not {options.encoding} text. Name its encoding, such as --encoding cp1252 (Western "
            "Windows) or --encoding utf-16. Unpack an archive first; a workbook's name must end in .xlsx."
        ) from None
    except ImportError as error:
        raise UserError(
            f"Reading {path.suffix} files needs {error.name}: install evo with the extra `files`."
        ) from None
