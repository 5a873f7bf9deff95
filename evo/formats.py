"""The version that everything stored carries."""

from evo_core.errors import UserError

FORMAT = 1


class NewerFormatError(UserError):
    pass


def check_format(version: object, where: str) -> None:
    if str(version).isdecimal() and int(str(version)) > FORMAT:
        raise NewerFormatError(
            f"{where} has format {version}, and this evo reads up to {FORMAT}. Upgrade evo."
        )
    if str(version) != str(FORMAT):
        raise UserError(f"{where} has no valid format version: {version!r}.")
