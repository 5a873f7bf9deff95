"""What a finished run or sweep prints."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evo.cli.terminal import show, show_table
from evo.result import Found, RunResult
from evo_core.errors import counted

if TYPE_CHECKING:
    from evo.sweep.summary import Section

BASELINES = {"error": "baseline (majority)", "rmse": "baseline (mean)"}
ENDINGS = {
    "generations": "Stopped at the planned number of generations.",
    "evaluations": "Stopped at the planned number of evaluations.",
    "patience": "Stopped by patience: the last generations found nothing better.",
    "time_budget": "Stopped by the time budget.",
    "callback": "Stopped by a callback.",
    "exhausted": "Stopped because the last generations found no genome that was new.",
}


def show_run(result: RunResult, folder: str) -> None:
    """Print a run's `result`, and what its `folder` holds."""
    show()
    if result.test:
        rows = [[name, f"{value:.4g}", f"{result.baseline[name]:.4g}"] for name, value in result.test.items()]
        baseline = next((BASELINES[name] for name in result.test if name in BASELINES), "baseline")
        show_table(["test", "model", baseline], rows)
        show()
    show(
        f"Best of {counted(result.evaluations, 'trial')} in {counted(result.generations, 'generation')}: "
        f"fitness {result.best.fitness:.4g}"
    )
    _show_description(result.best)
    if result.pareto_front:
        show()
        show_table(["size", "fitness"], [[str(f.size), f"{f.fitness:.4g}"] for f in result.pareto_front])
    if result.failed:
        show(f"{counted(len(result.failed), 'genome')} failed; trials.csv gives the causes.")
    if result.stopped_by:
        show(ENDINGS[result.stopped_by])
    show(f"\nIn {folder}: result.json, trials.csv, history.csv, model.npz, config.yaml and checkpoints/")


def _show_description(found: Found) -> None:
    """A mapping, such as the columns' roles, is shown grouped by its values."""
    for label, value in found.description.items():
        groups = {label: str(value)}
        if isinstance(value, dict):
            kinds = sorted({str(kind) for kind in value.values()})
            groups = {kind: ", ".join(name for name in value if str(value[name]) == kind) for kind in kinds}
        for name, text in groups.items():
            show(textwrap.fill(text, 100, initial_indent=f"  {name:<10} ", subsequent_indent=" " * 13))


def show_sweep(sections: "Sequence[Section]", folder: str) -> None:
    """Print the `sections` of a sweep's summary, and what its `folder` holds."""
    for section in sections:
        show(f"\n{section.title}\n")
        if section.header:
            show_table(section.header, section.rows)
        show(textwrap.fill(section.caption, 100))
    show(f"\nIn {folder}: results.csv, summary.md, and a run for each cell under cells/")
