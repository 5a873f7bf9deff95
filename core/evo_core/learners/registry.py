"""The learners, by the name that `model.kinds` gives."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

from evo_core.errors import UserError, suggest
from evo_core.learners.carving.learner import CarvingLearner
from evo_core.learners.interface import Learner
from evo_core.learners.linear import LinearLearner
from evo_core.learners.network.learner import NetworkLearner
from evo_core.learners.shallow.learner import ShallowLearner
from evo_core.learners.trees.learner import TreeLearner

Learners = Mapping[str, type[Learner[Any]]]

BUILT_IN: Learners = {
    "deep": NetworkLearner,
    "trees": TreeLearner,
    "shallow": ShallowLearner,
    "linear": LinearLearner,
    "carving": CarvingLearner,
}
LEARNERS = dict(BUILT_IN)
ENTRY_POINTS = "evo.learners"


def register_learner(name: str, learner: type[Learner[Any]]) -> None:
    """Let `model.kinds` name a learner of your own, in this process.

    Args:
        name: A Python identifier. A later call for the same name replaces this one.
        learner: A subclass of `Learner`.
    """
    if name in (*BUILT_IN, "steps") or not name.isidentifier():
        raise UserError(f"{name!r} cannot name your learner. Choose an identifier that is not built in.")
    if not (isinstance(learner, type) and issubclass(learner, Learner) and hasattr(learner, "genes")):
        raise UserError(f"Register a subclass of evo.family.Learner that has `genes`, not {learner!r}.")
    LEARNERS[name] = learner


def find_learner(name: str, known: Learners = LEARNERS) -> type[Learner[Any]]:
    """Return a built-in, registered or installed learner."""
    if name in known:
        return known[name]
    for point in entry_points(group=ENTRY_POINTS, name=name):
        learner: type[Learner[Any]] = point.load()
        return learner
    raise UserError(
        f"There is no learner {name!r}. {suggest(name, list(known))} "
        "A learner of your own must be registered or installed first."
    )
