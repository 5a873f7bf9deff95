"""Uploads that unpack: their size, and zips of images, which the family `crf` reads as a folder."""

import bz2
import gzip
import lzma
import shutil
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from os.path import commonprefix
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo, is_zipfile

from evo.service import limits
from evo.service.limits import check_limit
from evo_core.errors import Fix, UserError, quoted
from evo_core.io.settings import ReadOptions
from evo_core.io.sources import is_named

IMAGES = ".images"  # the suffix of an uploaded zip of images
FOLDER = ".unpacked"  # and of the folder beside it; no source can name that
COMPRESSED: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DAMAGE = (BadZipFile, EOFError, zlib.error, lzma.LZMAError, NotImplementedError)


def check_size(path: Path, most: int) -> None:
    """A zip states its sizes, and `zipfile` reads no further. Damage is for the file's reader to report."""
    size = 0
    with suppress(OSError, *_DAMAGE):
        if opened := COMPRESSED.get(path.suffix):
            with opened(path) as stream:
                while size <= most and (block := stream.read(limits.MB)):
                    size += len(block)
        else:
            with ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
    if size > most:
        raise UserError(f"The file unpacks to more than the service's limit of {most / limits.MB:g} MB.")


def holds_images(path: Path, suffixes: Collection[str]) -> bool:
    if path.suffix != ".zip" or not is_zipfile(path):
        return False
    with suppress(*_DAMAGE), ZipFile(path) as archive:
        return any(name.suffix.lower() in suffixes for name in _members(archive))
    return False


def unpacked(upload: Path) -> Path:
    """The folder of an uploaded zip of images. It is made once, whole or not at all."""
    folder = upload.with_suffix(FOLDER)
    if upload.is_file() and not folder.exists():
        with TemporaryDirectory(dir=upload.parent, prefix="unpacking-") as draft:
            unpack(upload, Path(draft, "images"))
            with suppress(OSError):  # another request was quicker
                Path(draft, "images").rename(folder)
    return folder


def upload_behind(source: Path) -> Path:
    return source.with_suffix(IMAGES) if source.suffix == FOLDER else source


def unpack(path: Path, folder: Path) -> None:
    """People zip a folder or its contents, so whatever folders hold everything are left off."""
    try:
        with ZipFile(path) as archive:
            members = _members(archive)
            check_limit("The number of files in the zip", len(members), 2 * limits.IMAGES + 10)
            outer = len(commonprefix([name.parts[:-1] for name in members]))  # noqa: RUF071 (by parts)
            for name, member in members.items():
                if name.is_absolute() or ".." in name.parts:
                    raise UserError(f"The zip holds {quoted(name)}, which lies outside its folder.")
                if member.flag_bits & 1:
                    raise UserError("The zip needs a password. Make one without.")
                (target := folder.joinpath(*name.parts[outer:])).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as stream, target.open("wb") as file:
                    shutil.copyfileobj(stream, file)
    except (*_DAMAGE, FileExistsError, NotADirectoryError, IsADirectoryError):
        raise UserError("The zip is damaged, or packed in an unusual way. Make it again.") from None


def check_images(source: str, options: ReadOptions) -> None:
    """Refuse too many images, and a labels.csv that names any file but those of its own zip."""
    from evo_core.families.crf.labels import read_listing

    if is_named(source):
        count = source.rpartition(":")[2]
        return check_limit("The number of images", int(count) if count.isdecimal() else 0, limits.IMAGES)
    if not source.endswith(FOLDER):
        fix = Fix("learn from a table", "family", ("causal",))
        raise UserError("The family crf learns from a zip of images with their labels.csv.", fix)
    listing, folder = read_listing(source, options), Path(source).resolve()
    check_limit("The number of images", len(listing.table), limits.IMAGES)
    for name in filter(None, (*listing.texts("image"), *listing.texts("mask"))):
        if "\0" in name or not listing.path(name).resolve().is_relative_to(folder):
            raise UserError(f"{listing.name} names {quoted(name)}, which lies outside the zip.")
    return None


def _members(archive: ZipFile) -> dict[PurePosixPath, ZipInfo]:
    """The files, without those that a Mac adds. Some Windows programs write backslashes."""
    found = {}
    for member in archive.infolist():
        written = member.filename.replace("\\", "/")
        if not member.flag_bits & 0x800:  # a Mac writes UTF-8 and does not say so
            with suppress(UnicodeError):
                written = written.encode("cp437").decode()
        name = PurePosixPath(written)
        if not (written.endswith("/") or name.name[:1] in ("", ".") or "__MACOSX" in name.parts):
            found[name] = member
    return found
