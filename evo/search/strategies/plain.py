"""No search."""

from collections.abc import Sequence
from typing import Any, ClassVar

from evo.search.strategy import Strategy, Turn
from evo.search.trials import Candidate, Trial


class Plain(Strategy[Any]):
    """One generation, of the space's plain genome."""

    ignores: ClassVar[frozenset[str]] = frozenset({"population", "rungs", "reduction", "lag", "noisy"})

    def start(self) -> Any:
        return {}

    def ask(self, state: Any, turn: Turn) -> list[Candidate]:
        return [Candidate.of(self.space, self.space.plain())]

    def tell(self, state: Any, trials: Sequence[Trial]) -> Any:
        return state
