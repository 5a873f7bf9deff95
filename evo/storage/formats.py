"""The version that everything stored carries. Each reader migrates what is older as it reads it."""

from evo_core.errors import UserError

FORMAT = 3


class NewerFormatError(UserError):
    """A file was written by a later evo."""


def check_format(version: object, where: str) -> int:
    """Return a file's format, if this evo reads it."""
    if not str(version).isdecimal() or int(str(version)) < 1:
        raise UserError(f"{where} has no valid format version: {version!r}.")
    if int(str(version)) > FORMAT:
        raise NewerFormatError(
            f"{where} has format {version}, and this evo reads up to {FORMAT}. Upgrade evo."
        )
    return int(str(version))
