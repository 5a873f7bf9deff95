"""Sorting a batch into stacks of networks that can train together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from evo_core.types import Indices

Key = TypeVar("Key", bound=Hashable)


def stacks(keys: Sequence[Key], capacity: Callable[[Key], int]) -> Iterator[tuple[Key, Indices]]:
    """The positions that share each key, in even pieces of at most `capacity(key)`."""
    by_key: dict[Key, list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        by_key[key].append(position)
    for key, members in by_key.items():
        for piece in np.array_split(members, -(-len(members) // max(1, capacity(key)))):
            yield key, piece
