"""A run's folder: everything that it takes to resume the run, and what came of it."""

import hashlib

from evo.config import RunConfig, decisive_settings
from evo.documents import parse_document, to_yaml
from evo.formats import FORMAT, check_format
from evo.result import RunResult
from evo.storage.checkpoints import Checkpoints
from evo.storage.journals import Journals
from evo.storage.manifest import Manifest, environment, source_checksum
from evo.storage.records import read_record, write_record
from evo.storage.store import Store
from evo_core.bundle import Bundle
from evo_core.errors import UserError
from evo_core.families.interface import Model, Prepared
from evo_core.families.registry import find_family

CONFIG, MANIFEST, MODEL, RESULT = "config.yaml", "run.json", "model.npz", "result.json"
REMAKE = "Delete it, and `evo resume` makes it anew."


class RunFolder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.checkpoints = Checkpoints(store.child("checkpoints"))
        self.journals = Journals(store)

    def __str__(self) -> str:
        return str(self.store)

    def check_unused(self) -> None:
        if CONFIG in (names := self.store.names()):
            raise UserError(
                f"{self} already holds a run. Continue it with `evo resume`, or choose another --out."
            )
        if names:
            raise UserError(f"{self} is not empty. Choose another --out.")

    def create(self, config: RunConfig, prepared: Prepared) -> Manifest:
        """It also completes a folder that lacks its manifest, but never swaps the data under a search."""
        data, has_begun = self.store.child("data"), self.checkpoints.exist()
        if not has_begun:
            self.write_config(config)
        checksums = {}
        for name, bundle in (("search.npz", prepared.search), ("test.npz", prepared.test)):
            content = bundle.to_bytes()
            if not has_begun:
                data.write(name, content)
            elif data.read(name) != content:
                raise UserError(
                    f"{self}/{MANIFEST} is missing, and cannot be made anew: the data or the settings have "
                    "changed since the run began. Restore them, or start a new run."
                )
            checksums[name] = hashlib.sha256(content).hexdigest()
        manifest = Manifest(
            settings=decisive_settings(config),
            checksums=checksums,
            source_checksum=source_checksum(config),
            environment=environment(),
            columns=list(prepared.columns),
            notes=list(prepared.notes),
        )
        write_record(self.store, MANIFEST, manifest)
        return manifest

    def write_config(self, config: RunConfig) -> None:
        self.store.write(
            CONFIG, to_yaml(config.model_copy(update={"execution": config.execution.portable()}))
        )

    def config(self) -> RunConfig:
        if (content := self.store.read(CONFIG)) is None:
            raise UserError(f"There is no run in {self}: it has no {CONFIG}.")
        document = parse_document(content, f"{self}/{CONFIG}")
        check_format(document.get("format"), f"{self}/{CONFIG}")
        return RunConfig(**document)

    def manifest(self) -> Manifest | None:
        return read_record(self.store, MANIFEST, Manifest, REMAKE)

    def data(self, name: str, manifest: Manifest) -> Bundle:
        content = self.store.child("data").read(name)
        if content is None or hashlib.sha256(content).hexdigest() != manifest.checksums[name]:
            fate = "is missing" if content is None else "has changed"
            raise UserError(f"The run's data, {self}/data/{name}, {fate}. Restore it, or start a new run.")
        return Bundle.from_bytes(content)

    def finish(self, family: str, model: Model, result: RunResult) -> None:
        bundle = model.to_bundle()
        meta = {"format": FORMAT, "family": family, "model": bundle.meta}
        self.store.remove(RESULT)  # or a crash could leave an earlier result beside the new model
        self.store.write(MODEL, Bundle(meta, bundle.arrays).to_bytes())
        write_record(self.store, RESULT, result)

    def result(self) -> RunResult | None:
        return read_record(self.store, RESULT, RunResult, REMAKE)

    def model(self) -> Model:
        if (content := self.store.read(MODEL)) is None:
            self.config()
            raise UserError(f"The run in {self} has no model yet. Finish it with `evo resume`.")
        try:
            bundle = Bundle.from_bytes(content)
        except Exception:  # which one depends on where the damage is
            raise UserError(f"{self}/{MODEL} is damaged. {REMAKE}") from None
        check_format(bundle.meta.get("format"), f"{self}/{MODEL}")
        return find_family(bundle.meta["family"]).load(Bundle(bundle.meta["model"], bundle.arrays))
