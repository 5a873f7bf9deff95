"""The strategies, by the name that `search.method` gives. A new one is a file here and a line below."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from evo.search.strategy import Strategy, Turn
from evo.search.trials import Candidate, Trial
from evo_core.errors import UserError
from evo_core.families.interface import Space

if TYPE_CHECKING:
    from evo.search.settings import SearchSettings

STRATEGIES = {
    "evolution": "evo.search.strategies.evolution:Genetic",
    "guided": "evo.search.strategies.guided:Guided",
    "pbt": "evo.search.strategies.pbt:PopulationBased",
    "random": "evo.search.strategies.random:Random",
    "none": "evo.search.strategies.plain:Plain",
}
OWN = "own:"  # begins the name under which a config holds a user's strategy
_given: dict[str, type[Strategy[Any]]] = {}  # by that name; a config never imports one


class _Absent(Strategy[Any], extra="allow"):
    """Stands for a user's strategy in a process that lacks it, so that its run can still be read."""

    def start(self) -> Any:
        return None

    def ask(self, state: Any, turn: Turn) -> list[Candidate]:
        name = self.settings.method.removeprefix(OWN)
        raise UserError(f"This search needs your strategy {name}. Give an instance of it as `method`.")

    def tell(self, state: Any, trials: Sequence[Trial]) -> Any:
        return state


def name_of(strategy: Strategy[Any]) -> str:
    """Return the `search.method` that stands for a strategy's class from now on."""
    kind = type(strategy)
    built_in = {path: method for method, path in STRATEGIES.items()}
    if (method := built_in.get(f"{kind.__module__}:{kind.__name__}")) is None:
        _given[method := OWN + kind.__name__] = kind
    return method


def strategy_class(method: str) -> type[Strategy[Any]]:
    """Return the class of the strategy with this name."""
    return _given.get(method, _Absent) if method.startswith(OWN) else resolve_name(STRATEGIES[method])


def find_strategy(space: Space[Any], settings: "SearchSettings", seed: int) -> Strategy[Any]:
    """Return the strategy that the settings name, ready to search a space."""
    return strategy_class(settings.method)(**settings.own)._bound(space, settings, seed)
