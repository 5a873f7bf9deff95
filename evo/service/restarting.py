"""An earlier run as the submission of a new one, to be changed first."""

from pathlib import Path

from evo.config.documents import Document, merged
from evo.config.settings import RunConfig
from evo.running.folder import RunFolder
from evo.service.admission import SERVED_FAMILIES
from evo.service.archives import upload_behind
from evo.service.folders import TABLES, RunRecord, ServedFolder
from evo.service.schemas import Submission
from evo.service.uploads import SCHEME, Uploads
from evo.storage.migrations.configs import upgrade_config
from evo.sweep.methods import STRATEGIES, ready_methods
from evo_core.io.sources import is_named


def fits_form(document: Document) -> bool:
    """The page's form holds a run, or a sweep of one table by methods that need no settings."""
    if "datasets" not in document:
        return document.get("family", "causal") in SERVED_FAMILIES
    methods = document.get("methods") or []
    plain: Document = STRATEGIES | {name: {"estimator": name} for name in ready_methods()}
    named = dict.fromkeys(methods) if isinstance(methods, list) else methods
    are_plain = all(name in plain and settings in (None, plain[name]) for name, settings in named.items())
    return len(document["datasets"]) == 1 and are_plain and fits_form(document.get("base") or {})


def submission_like(
    folder: ServedFolder, record: RunRecord, document: Document, uploads: Uploads
) -> Submission:
    """A source that is no upload is left out: the service reads no other file."""
    tables = (folder.sweep or folder).own / TABLES
    uploads.take_back(tables)
    if record.kind == "run":
        document = (
            upgrade_config(record.submitted)
            if record.submitted
            else _without_defaults(RunFolder(folder.store).config())
        )
        if record.generations:
            document = merged(document, {"search": {"generations": record.generations}})
        document = document | {"data": _with_upload(document["data"], tables)}
    else:
        datasets = {name: _with_upload(data, tables) for name, data in document["datasets"].items()}
        base = upgrade_config({"format": record.format, **(document.get("base") or {})})
        document = document | {
            "datasets": datasets,
            "base": {key: base[key] for key in base.keys() - {"format"}},
        }
    config = {key: value for key, value in document.items() if key not in ("format", "execution")}
    return Submission(name=record.name[:200], config=config, filenames=record.filenames)


def _with_upload(data: Document, tables: Path) -> Document:
    source = str(data.get("source"))
    if is_named(source) or source.startswith(SCHEME):
        return data
    if Path(source).parent == tables:  # as a sweep's cell has it
        return data | {"source": SCHEME + upload_behind(Path(source)).name}
    return {key: value for key, value in data.items() if key != "source"}


def _without_defaults(config: RunConfig) -> Document:
    """A stored config spells out all that its effort has settled, which would defeat a new effort."""
    chosen: Document = {"family": config.family, "preset": config.preset, "seed": config.seed}
    usual = RunConfig(**chosen, search={"effort": config.search.effort}).model_dump(mode="json")
    usual["search"]["effort"] = 1.0
    for section, settings in config.model_dump(
        mode="json", include={"data", "split", "model", "search"}
    ).items():
        chosen[section] = {key: value for key, value in settings.items() if value != usual[section].get(key)}
    return chosen
