"""Raising a run's effort. Only its config changes, so that no crash can leave it half raised."""

import math
from typing import Any

from evo.config.settings import RunConfig, amended
from evo.running.folder import SEARCH, RunFolder, first_effort
from evo.running.manifest import Manifest
from evo_core.errors import UserError
from evo_core.families.interface import Family

SCALED = ("population", "rungs", "lag")  # what a preset derives from the effort, beside the generations


def changes_for(effort: float, folder: RunFolder) -> dict[str, Any]:
    """Return the search settings that add the work that is missing. Those that the user gave stay."""
    config = folder.config()
    if (effort := amended(config, search={"effort": effort}).search.effort) == (was := config.search.effort):
        return {}
    if effort < was:
        raise UserError(f"The run in {folder} has an effort of {was:g} already, which can only be raised.")
    if (manifest := folder.manifest()) is None or config.search.method == "none":
        raise UserError(f"The run in {folder} has no search to add to. Start a new one with that effort.")
    folder.data(SEARCH, manifest, effort)  # the family may refuse
    named = {"family": config.family, "preset": config.preset}
    before, after = (RunConfig(**named, search={"effort": each}).search for each in (was, effort))
    changes = {
        name: getattr(after, name)
        for name in SCALED
        if getattr(config.search, name) == getattr(before, name) != getattr(after, name)
    }
    reached = checkpoint.generation if (checkpoint := folder.checkpoints.newest(lambda warning: None)) else 0
    spent = was * min(1, reached / (config.search.generations or max(1, reached)))
    more = math.ceil((after.generations or 1) * (1 - spent / effort))
    return changes | {"effort": effort, "generations": reached + more}


def check_settings(config: RunConfig, family: Family, manifest: Manifest, folder: RunFolder) -> None:
    """Refuse a config that would change the run's course other than by a higher effort."""
    if config.search.effort > first_effort(manifest) and hasattr(family, "with_effort"):
        free = {f"search.{name}" for name in (*SCALED, "effort", "reduction")}
        manifest = manifest.model_copy(
            update={"settings": {key: was for key, was in manifest.settings.items() if key not in free}}
        )
    manifest.check_settings(config, folder)
