"""From a submitted config to one that is safe to run: within limits, and on the service's data alone."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from evo.config.documents import Document, merged
from evo.config.settings import ExecutionSettings, RunConfig
from evo.running.start import prepare
from evo.search.settings import SearchSettings
from evo.service import archives, limits
from evo.service.limits import check_limit
from evo.service.tables import read_table, reading, table_work
from evo.service.uploads import ARRAYS, locate
from evo.sweep.config import SweepConfig
from evo.sweep.methods import check_ready
from evo_core.errors import UserError
from evo_core.io.settings import ReadOptions
from evo_core.io.sources import is_named

# Add a family only if it reads nothing outside `data.source`, and `limits.SETTINGS` bounds its work.
SERVED_FAMILIES = ("causal", "interventions", "carving", "crf")


def admit(document: Document, tables: Path) -> RunConfig | SweepConfig:
    """The config with its uploads looked up in `tables`. It reads no table."""
    config = _sweep(document, tables) if "datasets" in document else admit_run(document, tables)
    if config.execution.address is not None or config.execution.backend != "ray":
        raise UserError("The service chooses the cluster. Leave out execution.address and execution.backend.")
    if config.execution.resources != ExecutionSettings().resources:
        raise UserError("The service gives each worker one CPU. Leave out execution.resources.")
    runs = runs_of(config)
    for run in runs:
        if getattr(run.split, "test_source", None) is not None:
            raise UserError("The service reads uploads only. Leave out split.test_source.")
        check_sizes(run, config.execution)
    genomes = sum(_most_genomes(run.search) for run in runs)
    check_limit("population × generations, over all cells,", genomes, limits.GENOMES)
    return config


def _most_genomes(search: SearchSettings) -> int:
    if search.generations or search.evaluations:
        return search.population * search.generations if search.generations else search.evaluations or 0
    if search.time_budget is None:
        raise UserError("The service needs a limit: search.generations, evaluations or time_budget.")
    check_limit("A time budget without generations, in seconds,", round(search.time_budget), limits.SECONDS)
    return search.population


def runs_of(config: RunConfig | SweepConfig) -> list[RunConfig]:
    return [config] if isinstance(config, RunConfig) else [cell.config for cell in config.cells()]


def check_sizes(run: RunConfig, execution: ExecutionSettings) -> None:
    sections = {"search": dict(run.search), "model": run.model, "execution": dict(execution)}
    for key, most in limits.SETTINGS.items():
        section, _, name = key.partition(".")
        value: Any = sections[section].get(name) or 0
        check_limit(key, max(value) if isinstance(value, list) else value, most)


def try_data(config: RunConfig | SweepConfig) -> set[Path]:
    """Refuse now what a driver would refuse later. Returns the uploads that the config uses."""
    runs = runs_of(config)
    # Each way of reading a labels.csv can find other paths in it.
    for run in {run.data.model_dump_json(): run for run in runs if run.family == "crf"}.values():
        with table_work(), reading(str(run.data.source)):
            archives.check_images(str(run.data.source), cast(ReadOptions, run.data))
    by_source = {str(run.data.source): run for run in reversed(runs)}
    for source, run in by_source.items():
        with table_work(), reading(source):
            if run.family != "crf" and isinstance(run.data, ReadOptions) and not source.endswith(ARRAYS):
                read_table(source, run.data, run.seed)  # for the limit on its cells
            prepare(run)
    return {archives.upload_behind(Path(source)) for source in by_source if not is_named(source)}


def admit_run(document: Document, tables: Path) -> RunConfig:
    check_family(document)
    data = document.get("data")
    source = locate(data.get("source") if isinstance(data, dict) else None, tables)
    return RunConfig(**merged(document, {"data": {"source": source}}))


def _sweep(document: Document, tables: Path) -> SweepConfig:
    config = SweepConfig.parse(document)
    check_ready(config)
    check_limit("The number of data sets", len(config.datasets), limits.SWEEP_DATASETS)
    sizes = (config.repetitions, len(config.datasets), len(config.missing), len(config.methods))
    check_limit("The number of cells in the sweep", math.prod(sizes), limits.SWEEP_CELLS)
    for section in (config.base, *config.methods.values()):
        check_family(section)
        if not isinstance(data := section.get("data") or {}, dict) or "source" in data:
            raise UserError("A sweep names its data under `datasets`, not in `base` or `methods`.")
    if any("local" in section for section in config.datasets.values()):
        raise UserError("A data set's `local` names a file. Upload that, or use `evo submit --data FOLDER`.")
    datasets = {
        name: section | {"source": locate(section.get("source"), tables)}
        for name, section in config.datasets.items()
    }
    return config.model_copy(update={"datasets": datasets})


def check_family(section: Mapping[str, object]) -> None:
    if (family := section.get("family", "causal")) not in SERVED_FAMILIES:
        raise UserError(f"The service runs the families {', '.join(SERVED_FAMILIES)}; not {family!r}.")
