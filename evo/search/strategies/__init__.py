"""The strategies, by the name that `search.method` gives. A new one is a file here and a line below."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from evo.search.strategy import Strategy
from evo_core.families.interface import Space

if TYPE_CHECKING:
    from evo.search.settings import SearchSettings

STRATEGIES = {
    "evolution": "evo.search.strategies.evolution:Genetic",
    "guided": "evo.search.strategies.guided:Guided",
    "random": "evo.search.strategies.random:Random",
    "none": "evo.search.strategies.plain:Plain",
}


def strategy_class(method: str) -> type[Strategy[Any]]:
    """Return the class of the strategy with this name."""
    kind: type[Strategy[Any]] = resolve_name(STRATEGIES[method])
    return kind


def find_strategy(space: Space[Any], settings: "SearchSettings", seed: int) -> Strategy[Any]:
    """Return the strategy that the settings name, ready to search a space."""
    return strategy_class(settings.method)(**settings.own)._bound(space, settings, seed)
