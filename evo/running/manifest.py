"""What a run was started with, so that a resume can tell when something has changed."""

import hashlib
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
from pydantic import Field, JsonValue

from evo.config.settings import RunConfig, decisive_settings
from evo.storage.formats import FORMAT
from evo.storage.migrations.configs import upgrade_settings
from evo_core.errors import UserError
from evo_core.families.registry import find_family
from evo_core.types import Record


class Manifest(Record):
    """The content of `run.json`. It is written last, so its presence says that a run is whole."""

    format: int = FORMAT
    settings: dict[str, JsonValue]  # those that decide the run's course
    checksums: dict[str, str]  # SHA-256 of the files in data/
    source_checksum: str | None  # of the files that they were made from
    environment: dict[str, str]
    genome_timeout: float | None = None
    code: dict[str, str] = Field(default_factory=dict)  # by `fingerprint`; a value may have several digests
    columns: list[tuple[str, str]]  # how each was read
    notes: list[str]

    def check_settings(self, config: RunConfig, where: object) -> None:
        """Refuse a config that would change the run's course. A setting newer than the run is free."""
        began, settings = upgrade_settings(self.settings, self.format), decisive_settings(config)
        for key, was in began.items():
            if settings.get(key) != was:
                raise UserError(
                    f"The run in {where} began with {key} = {was!r}, which is now {settings.get(key)!r}. "
                    "Only the stopping rules, `catch` and `execution` may change. Restore it, or run under a "
                    "new name."
                )


def source_checksum(config: RunConfig) -> str | None:
    """Return a checksum of a run's data files, or None unless the data is in files that can all be read."""
    if config.data.source is None:
        return None
    with suppress(OSError, UserError):
        paths = find_family(config.family).source_files(config.data)
        if paths and all(path.is_file() for path in paths):
            digests = [_digest(path) for path in paths]
            return digests[0] if len(paths) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def environment() -> dict[str, str]:
    """Return what bit-for-bit equality depends on."""
    simd = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    facts = {
        "cpu": " ".join([platform.machine(), *simd]),
        "python": ".".join(platform.python_version_tuple()[:2]),
    }
    for package in ("causal-evo", "numpy", "scipy", "pydantic"):
        with suppress(PackageNotFoundError):
            facts[package] = version(package)
    return facts
