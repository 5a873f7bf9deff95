"""A model as one file: an `.npz` archive with the format, the family's name and the family's own bundle."""

from evo.storage.formats import FORMAT, check_format
from evo.storage.migrations.models import upgrade_model
from evo.storage.records import DamagedError
from evo_core.bundle import Bundle
from evo_core.families.interface import Model
from evo_core.families.registry import find_family


def model_to_bytes(family: str, model: Model) -> bytes:
    """Return the content of a model file. Equal models give equal bytes."""
    bundle = model.to_bundle()
    return Bundle({"format": FORMAT, "family": family, "model": bundle.meta}, bundle.arrays).to_bytes()


def open_model_file(content: bytes, where: str, advice: str = "") -> tuple[str, Bundle]:
    """Return the family's name and its bundle, having checked the file. The family need not be registered."""
    try:
        bundle = Bundle.from_bytes(content)
        version = bundle.meta["format"]
    except Exception:  # which one depends on where the damage is
        raise DamagedError(f"{where} is damaged. {advice or 'Or it is no model file of evo.'}") from None
    version = check_format(version, where)
    family, model = bundle.meta["family"], Bundle(bundle.meta["model"], bundle.arrays)
    return family, upgrade_model(family, model, version) if version < FORMAT else model


def model_from_bytes(content: bytes, where: str, advice: str = "") -> tuple[str, Model]:
    """Return the family's name and the model."""
    family, bundle = open_model_file(content, where, advice)
    return family, find_family(family).load(bundle)
