"""Models and run data of formats 1 and 2, brought to today's format as they are read."""

from evo_core.bundle import Bundle


def upgrade_model(family: str, bundle: Bundle, version: int) -> Bundle:
    """Return what the family's `load` takes today. A family whose layout has not changed gets its own."""
    return bundle


def upgrade_data(family: str, name: str, bundle: Bundle, version: int) -> Bundle:
    """Return a run's `search.npz` or `test.npz`, as `name` says, in the layout that `prepare` gives today."""
    return bundle
