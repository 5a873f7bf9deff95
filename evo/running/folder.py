"""A run's folder: everything that it takes to resume the run, and what came of it."""

import hashlib
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple, cast

from evo.config.documents import Document, merged, parse_document, to_yaml
from evo.config.settings import ExecutionSettings, RunConfig, SearchSettings, decisive_settings, read_section
from evo.running.checkpoints import Checkpoint, Checkpoints
from evo.running.execution import evaluator_for, loop_for
from evo.running.journals import Journals
from evo.running.manifest import Manifest, environment, source_checksum
from evo.running.model_file import model_from_bytes, open_model_file
from evo.running.shelves import StoredFinished, StoredShelf
from evo.running.trials_file import TRIALS
from evo.search.driver import drive
from evo.search.final_model import best_only, fit
from evo.search.result import RunResult
from evo.search.trials import Trial
from evo.storage.formats import check_format
from evo.storage.migrations.configs import upgrade_config
from evo.storage.migrations.tables import upgrade_data
from evo.storage.records import DamagedError, read_record, write_record
from evo.storage.store import Store
from evo_core.bundle import Bundle
from evo_core.errors import DataWarning, UserError
from evo_core.families.estimator.recipe import Recipe
from evo_core.families.interface import Model, Prepared
from evo_core.families.objective import NO_MODEL
from evo_core.families.registry import OBJECTIVE, find_family

CONFIG, MANIFEST, MODEL, RESULT = "config.yaml", "run.json", "model.npz", "result.json"
SEARCH, TEST, START = "search.npz", "test.npz", "start.npz"  # in data/
MODELS, REFIT = "models", "refit.json"
REMAKE = "Delete it, and `evo resume` makes it anew."


class StoredModel(NamedTuple):
    """A run's model, and the generation that it stands for if the run has not finished."""

    family: str
    model: Model
    generation: int | None = None


class RunFolder:
    """The files of one run."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.checkpoints = Checkpoints(store.child("checkpoints"))
        self.journals = Journals(store)

    def __str__(self) -> str:
        return str(self.store)

    def check_unused(self) -> None:
        """Refuse a folder that holds anything."""
        if CONFIG in (names := self.store.names()):
            raise UserError(
                f"{self} already holds a run. Continue it with `evo resume`, or choose another --out."
            )
        # A driver that died before it wrote the config may have left this much.
        if names and not (names == ["data"] and self.store.child("data").names() == [START]):
            raise UserError(f"{self} is not empty. Choose another --out.")

    def create(
        self, config: RunConfig, prepared: Prepared, code: Mapping[str, str], start: Bundle | None = None
    ) -> Manifest:
        """Write a run's first files and return its manifest. It never swaps the data under a search."""
        data, has_begun = self.store.child("data"), self.checkpoints.exist()
        if start:  # first, since it alone cannot be made again from the config
            data.write(START, start.to_bytes())
        if not has_begun:
            self.write_config(config)
        checksums = {START: _sha256(content)} if (content := data.read(START)) else {}
        for name, bundle in ((SEARCH, prepared.search), (TEST, prepared.test)):
            content = bundle.to_bytes()
            if not has_begun:
                data.write(name, content)
            elif data.read(name) != content:
                raise UserError(
                    f"{self}/{MANIFEST} is missing, and cannot be made anew: the data or the settings have "
                    "changed since the run began. Restore them, or start a new run."
                )
            checksums[name] = _sha256(content)
        manifest = Manifest(
            settings=decisive_settings(config),
            checksums=checksums,
            source_checksum=source_checksum(config),
            environment=environment(),
            genome_timeout=config.execution.genome_timeout,
            code=dict(code),
            columns=list(prepared.columns),
            notes=list(prepared.notes),
        )
        write_record(self.store, MANIFEST, manifest)
        return manifest

    def write_config(self, config: RunConfig) -> None:
        """Store a config, without what belongs to today's cluster."""
        self.store.write(
            CONFIG, to_yaml(config.model_copy(update={"execution": config.execution.portable()}))
        )

    def config(self) -> RunConfig:
        """Return the run's settings."""
        return RunConfig(**self._document())

    def outline(self) -> tuple[str, SearchSettings]:
        """Return the family's name and the search's settings. The family need not be registered."""
        document = merged({"family": "causal", "search": {}}, upgrade_config(self._document()))
        return document["family"], read_section(SearchSettings, document, "search")

    def manifest(self) -> Manifest | None:
        """Return what the run was started with, or None if its driver died before that was written."""
        return read_record(self.store, MANIFEST, Manifest, REMAKE)

    def data(self, name: str, manifest: Manifest, effort: float | None = None) -> Bundle:
        """Return one of the run's data files, checked. The search's is for an effort, or the config's."""
        stored, (family, search) = self._stored_data(name, manifest), self.outline()
        if name == SEARCH and (wanted := effort or search.effort) > first_effort(manifest):
            return _with_effort(family, stored, wanted)
        return stored

    def _stored_data(self, name: str, manifest: Manifest) -> Bundle:
        content = self.store.child("data").read(name)
        if content is None or _sha256(content) != manifest.checksums[name]:
            fate = "is missing" if content is None else "has changed"
            raise UserError(f"The run's data, {self}/data/{name}, {fate}. Restore it, or start a new run.")
        return upgrade_data(self.outline()[0], name, Bundle.from_bytes(content))

    def shelf(self, family: str, *, writable: bool) -> StoredShelf:
        """Return the kept trials' predictions or folders, and the results since the last checkpoint."""
        shelf = StoredShelf(
            self.store.child("folders" if family == OBJECTIVE else "predictions"), writable=writable
        )
        if writable:
            shelf.finished = StoredFinished(self.store)
        return shelf

    def losses(self, checkpoint: Checkpoint | None) -> list[str]:
        """Return a warning for each journal that lacks rows."""
        if checkpoint is None or checkpoint.unanswered:
            return []
        trials = range(checkpoint.unrecorded + 1, checkpoint.inherited + checkpoint.evaluations + 1)
        return self.journals.losses(checkpoint.generation, trials)

    def trials(self, warn: Callable[[str], None]) -> list[Trial]:
        """Return the trials up to the newest checkpoint. Each one's genome is a dictionary."""
        self._document()
        if (checkpoint := self.checkpoints.newest(warn)) is None:
            return []
        trials = sorted(self.journals.trials(checkpoint.last_trial), key=lambda trial: trial.number)
        count = checkpoint.inherited + checkpoint.evaluations
        if checkpoint.unrecorded:
            warn(f"The first {checkpoint.unrecorded:,} trials are from a version that did not keep them.")
        if (lost := count - checkpoint.unrecorded - len(trials)) > 0:
            warn(f"{self}/{TRIALS} has lost rows: {lost:,} of them.")
        return trials

    def identity(self) -> str:
        """Return what tells a begun run from any other, wherever its folder moves: its first event."""
        return _sha256(repr(self.journals.events()[:1]).encode())[:32]

    def is_refit(self) -> bool:
        """Return whether this is a refit's folder, whose model has not come of the search that it records."""
        if self.store.read(REFIT) is not None:
            return True
        with suppress(DamagedError):
            refit = (result := self.result()) and result.details.get("refit")
            return isinstance(refit, dict) and "test" in refit
        return False

    def result(self) -> RunResult | None:
        """Return the result of the run's last end, if it has had one."""
        return read_record(self.store, RESULT, RunResult, REMAKE)

    def model_fault(self) -> str | None:
        """Return what is wrong with the model's file, if anything. The family need not be registered."""
        if (content := self.store.read(MODEL)) is None:
            return f"{self}/{MODEL} is missing."
        try:
            open_model_file(content, f"{self}/{MODEL}")
        except DamagedError:
            return f"{self}/{MODEL} is damaged."
        return None

    def model(self) -> Model:
        """Return the run's model or, with a warning, the best so far."""
        return self.stored_model().model

    def stored_model(self) -> StoredModel:
        """Return the run's model. For an unfinished run it is fitted now, and nothing is written."""
        checkpoint = self.checkpoints.newest(lambda warning: None)
        content, result = self.store.read(MODEL), None
        with suppress(DamagedError):
            result = self.result()
        if content is not None:
            if checkpoint and result and checkpoint.generation > result.generations:
                used = result.in_use.generation if result.in_use else result.generations
                note = f"An extension of {self} has not finished. This is the model of generation {used}."
                warnings.warn(note, DataWarning, stacklevel=3)
            family, model = model_from_bytes(content, f"{self}/{MODEL}", REMAKE)
            if isinstance(model, Recipe) and (manifest := self.manifest()):
                model = model.given(self.data(SEARCH, manifest))
            return StoredModel(family, model)
        config, manifest = self.config(), self.manifest()
        if config.family == OBJECTIVE:
            raise UserError(NO_MODEL)
        if result or self.is_refit():  # the best trial alone must not pass for a finished model
            raise UserError(f"{self}/{MODEL} is missing. `evo resume` makes it anew.")
        if not (manifest and checkpoint and checkpoint.finalists):
            raise UserError(
                f"The run in {self} has no model yet. Wait for it, or continue it with `evo resume`."
            )
        search = loop_for(
            config, self.data(SEARCH, manifest), shelf=self.shelf(config.family, writable=False)
        )
        state = checkpoint.restore(search.strategy)
        # An ensemble of all kept trials can be hours of a cluster's work.
        steps = fit(search.scorer, best_only(state) if state.kept else state)
        [model] = drive([steps], evaluator_for(ExecutionSettings(backend="local"), lambda event: None))
        note = f"This is the best so far, as of generation {state.generation}."
        warnings.warn(f"The run in {self} has no final model. {note}", DataWarning, stacklevel=3)
        return StoredModel(config.family, model, state.generation)

    def _document(self) -> Document:
        if (content := self.store.read(CONFIG)) is None:
            if self.is_refit():
                raise UserError(f"The refit in {self} has not finished. Continue it with `evo resume`.")
            raise UserError(f"There is no run in {self}: it has no {CONFIG}.")
        document = parse_document(content, f"{self}/{CONFIG}")
        check_format(document.get("format"), f"{self}/{CONFIG}")
        return document


def first_effort(manifest: Manifest) -> float:
    """Return the effort that a run began with."""
    return cast(float, manifest.settings.get("search.effort", 1.0))


def _with_effort(family: str, search: Bundle, effort: float) -> Bundle:
    if not hasattr(found := find_family(family), "with_effort"):
        raise UserError(f"A run of the family `{family}` keeps its effort. Extend it by generations or time.")
    return cast(Bundle, found.with_effort(search, effort))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
