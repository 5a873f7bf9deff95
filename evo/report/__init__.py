"""A run or a sweep as one HTML file that needs no other, and plots for the service. It only reads."""

from collections.abc import Mapping
from dataclasses import replace

from evo.report.page import assets, content_security_policy, to_html
from evo.report.plotting import plot_json
from evo.report.privacy import renamed
from evo.report.run import run_page, trial_plots
from evo.running.folder import RunFolder
from evo.storage.store import Store
from evo.sweep.folder import SweepFolder, is_sweep

__all__ = ["assets", "content_security_policy", "plot_json", "render_report", "trial_plots"]


def render_report(
    store: Store, name: str | None = None, filenames: Mapping[str, str] | None = None, with_rows: bool = False
) -> str:
    """Return the report of a run or a sweep, as HTML. Only `with_rows` does it draw single rows or images."""
    if is_sweep(store):
        from evo.report.sweep import sweep_page  # its statistics take SciPy a second to import

        page = sweep_page(SweepFolder(store))
    else:
        page = run_page(RunFolder(store))
    if not with_rows:
        topics = [replace(each, plots=[p for p in each.plots if not p.shows_rows]) for each in page.topics]
        page = replace(page, topics=topics)
    return to_html(replace(renamed(page, filenames) if filenames else page, name=name or page.name))
