"""Which formulas to try: the obvious ones, then mutants of good ones among fresh ones."""

from collections.abc import Collection, Sequence
from itertools import combinations, product
from typing import TypeVar, get_args

import numpy as np

from evo_core.data.schema import Column
from evo_core.features.fitting import seconds
from evo_core.features.formulas import (
    KINDS,
    MOST_PARTS,
    Arithmetic,
    Count,
    Effects,
    Formula,
    Group,
    Kind,
    Operator,
    Part,
    Target,
    Text,
)
from evo_core.features.profile import FEW_LEVELS, Profile
from evo_core.features.screening import SURE, Residuals
from evo_core.features.source import Source

Item = TypeVar("Item")

MOST_IDS, MOST_CROSSED = 16, 9
LEAST_SEEN_CROSS = 0.25
MOST_PAIR_CELLS = 1_500_000  # rows times pairs; with more rows, screening finds the pairs that matter
MOST_TEXT_SECONDS = 30  # nominal; a text that would cost more is read by its words alone
MOST_EFFECTS, MOST_EFFECT_CELLS = 80, 4_000_000  # keys, and rows times keys; crosses are left out beyond
_FRESH: dict[Kind, int] = {"target": 11, "count": 1, "group": 3, "arithmetic": 5}  # of 20 fresh formulas


def obvious(source: Source, kinds: Collection[Kind] = KINDS) -> list[Formula]:
    """Generation 0's columns: texts, the parts of dates, IDs and their pairs. Plain tables have none."""
    profile, columns = Profile.of(source, "rare" in kinds), source.schema.features
    texts = [Text(column=column.name) for column in columns if column.kind == "text"]
    is_dear = sum(seconds(text, source, len(profile.sample.rows)) for text in texts) > MOST_TEXT_SECONDS
    formulas: list[Formula] = [Text(column=text.column, only_words=is_dear) for text in texts]
    ids = [profile.parts[column.name][0] for column in columns if _is_id(column, profile)]
    ids = sorted(ids, key=profile.levels, reverse=True)[:MOST_IDS]
    cycles = [
        part for ways in profile.parts.values() for part in ways if part.how in ("month", "weekday", "hour")
    ]
    keys: list[tuple[Part, ...]] = [(part,) for part in ids + cycles]
    pairs = list(combinations(ids[:MOST_CROSSED], 2))
    for wide, narrow in pairs if len(pairs) * len(profile.sample.rows) <= MOST_PAIR_CELLS else []:
        is_new = profile.levels(wide, narrow) > 1.05 * profile.levels(wide)
        keys += [(wide, narrow)] * (is_new and profile.seen(wide, narrow) >= LEAST_SEEN_CROSS)
    targets = [Target(key=key) for key in keys]
    formulas += [*targets, *([joint(source, targets, kinds)] if ids else [])]
    return [formula for formula in formulas if formula.kinds <= set(kinds)]


def joint(source: Source, formulas: Sequence[Formula], kinds: Collection[Kind] = KINDS) -> Effects:
    """The effects of every column, and of the keys of these target statistics, as many as are affordable."""
    profile = Profile.of(source, "rare" in kinds)
    keys: list[tuple[Part, ...]] = []
    for ways in profile.parts.values():
        is_plain = not isinstance(ways[0].how, int) and profile.levels(ways[0]) <= FEW_LEVELS
        binned = [way for way in ways if way.how in (4, 16)]
        keys += [(way,) for way in (binned if binned and not is_plain else ways[:1])]
    wanted = [formula.key for formula in formulas if isinstance(formula, Target)]
    ids = [key[0] for key in wanted if len(key) == 1 and profile.levels(*key) > FEW_LEVELS]
    others = [part for part in profile.plain if all(part.column != each.column for each in ids)]
    pairs = [*product(ids, others), *combinations(others, 2)]
    room = min(MOST_EFFECTS, MOST_EFFECT_CELLS // len(profile.sample.rows)) - len(keys)
    extra = wanted + pairs if len(wanted) + len(pairs) <= room else wanted[: max(MOST_IDS, room)]
    return Effects(keys=(*keys, *extra))


def _is_id(column: Column, profile: Profile) -> bool:
    """Whole numbers are an ID if each one surely tells more of the target than its neighbours do."""
    ways = profile.parts.get(column.name)
    if not ways or ways[0].how not in (None, "rare") or profile.levels(ways[0]) <= FEW_LEVELS:
        return False
    if column.kind != "numeric" or not column.key:
        return column.kind == "categorical"
    source, rows = profile.source, profile.sample.rows
    y = source.targets(rows)
    residuals = Residuals.of(source, rows, -y, np.ones_like(y))
    coarse, *finer = (way for way in ways if way.how in (8, 16, 32))
    for way in [coarse, *finer[-1:]]:
        residuals = residuals.after(residuals.step(Target(key=(way,))))
    return residuals.step(Target(key=ways[:1])).errors > SURE + 1


def propose(
    source: Source,
    parents: Sequence[Formula],
    seen: Collection[Formula],
    count: int,
    rng: np.random.Generator,
    kinds: Collection[Kind] = KINDS,
) -> list[Formula]:
    """Up to `count` formulas that are not among `seen`. Some are mutants of `parents`, the others fresh."""
    profile = Profile.of(source, "rare" in kinds)
    parents = [parent for parent in parents if not parent.is_score]
    taken, found = {*seen, *parents}, list[Formula]()
    fresh = [kind for kind, share in _FRESH.items() if kind in kinds for _ in range(share)]
    ids = [f.key[0] for f in parents if isinstance(f, Target) and len(f.key) == 1]
    plain = list(dict.fromkeys(ids + profile.plain))
    for _ in range(20 * count if profile.parts and fresh else 0):
        if (luck := rng.random()) < 0.4 and parents:
            formula = _mutant(_any(parents, rng), parents, profile, rng)
        else:
            formula = _fresh(_any(fresh, rng), plain if luck < 0.8 else [], profile, rng)
        if formula and formula not in taken and formula.kinds <= set(kinds):
            taken.add(formula)
            found.append(formula)
        if len(found) == count:
            break
    return found


def _fresh(kind: Kind, plain: Sequence[Part], profile: Profile, rng: np.random.Generator) -> Formula | None:
    """Of the `plain` parts, if any are given: their pairs are few enough for most to be tried."""
    if kind == "arithmetic":
        return _arithmetic([], profile, rng)
    if plain and kind == "target":
        return _keyed(kind, [_any(plain, rng), _any(plain, rng)], profile, rng)
    size = rng.choice([1, 2, 3], p=[0.6, 0.35, 0.05] if kind == "group" else [0.25, 0.55, 0.2])
    return _keyed(
        kind, [_part(_any(list(profile.parts), rng), profile, rng) for _ in range(size)], profile, rng
    )


def _mutant(
    parent: Formula, mates: Sequence[Formula], profile: Profile, rng: np.random.Generator
) -> Formula | None:
    if isinstance(parent, Arithmetic):
        if rng.random() < 0.3:
            return _keyed("target", [_part(name, profile, rng) for name in parent.operands], profile, rng)
        return _arithmetic(
            parent.operands if rng.random() < 0.3 else [_any(parent.operands, rng)], profile, rng
        )
    parts, kind = list(parent.parts), parent.kind
    new, at = _part(_any(list(profile.parts), rng), profile, rng), rng.integers(len(parts))
    match rng.choice(["add", "drop", "swap", "bin", "cross", "kind"], p=[0.35, 0.1, 0.15, 0.15, 0.1, 0.15]):
        case "add":
            parts.append(new)
        case "drop":
            del parts[at]
        case "swap":
            parts[at] = new
        case "bin":
            parts[at] = _part(parts[at].column, profile, rng)
        case "cross":
            parts += _any(mates, rng).parts
        case _:
            return _keyed(_any(("target", "count", "group", "group"), rng), parts, profile, rng)
    return _keyed(kind, parts, profile, rng, parent if isinstance(parent, Group) else None)


def _part(name: str, profile: Profile, rng: np.random.Generator) -> Part:
    ways = profile.parts.get(name) or [Part(column=name)]
    return ways[0] if ways[0].how is None and rng.random() < 0.5 else _any(ways, rng)


def _keyed(
    kind: str, parts: Sequence[Part], profile: Profile, rng: np.random.Generator, like: Group | None = None
) -> Formula | None:
    # A column comes once, but for the parts of a date.
    key = tuple({(part.column, isinstance(part.how, str) and part.how): part for part in parts}.values())
    if not 1 <= len(key) <= MOST_PARTS:
        return None
    if kind != "group":
        return Target(key=key) if kind == "target" else Count(key=key)
    numbers = [name for name in profile.numbers if all(part.column != name for part in key)]
    if like and like.column in numbers:
        return Group(column=like.column, statistic=like.statistic, key=key)
    statistic = "mean" if rng.random() < 0.4 else "deviation"
    return (
        Group.model_validate({"column": _any(numbers, rng), "statistic": statistic, "key": key})
        if numbers
        else None
    )


def _arithmetic(given: Sequence[str], profile: Profile, rng: np.random.Generator) -> Formula | None:
    if len(profile.numbers) < 2:
        return None
    left, right = [*given, _any(profile.numbers, rng), _any(profile.numbers, rng)][:2]
    operator: Operator = _any(get_args(Operator), rng)
    dates = sum(
        profile.source.schema.features[profile.source.indices[name]].is_date for name in (left, right)
    )
    if left == right or (dates and (dates, operator) != (2, "difference")):
        return None
    if left > right if operator != "ratio" else rng.random() < 0.5:
        left, right = right, left
    return Arithmetic(operator=operator, operands=(left, right))


def _any(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]
