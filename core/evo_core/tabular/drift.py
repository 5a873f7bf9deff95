"""Which columns of new rows have moved since training, from histograms that hold no rows.

A column has drifted if the change is both beyond chance and large. Fisher's exact test (1935) on every run of
neighbouring bins tells the first, with Bonferroni's correction, and the Hellinger distance the second.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evo_core.data.privacy import LEAST_ROWS
from evo_core.data.schema import Column
from evo_core.data.summaries import quantiles
from evo_core.data.texts import Texts
from evo_core.errors import number, quoted
from evo_core.types import Floats, Indices, Record

FALSE_ALARMS = 0.01  # the chance that any column of an unchanged table is beyond chance
LEAST_DISTANCE = 0.1  # a normal mean that moves by 0.3 deviations, or 2% of the cells newly missing
SHARES = np.array([0.01, *np.arange(1, 10) / 10, 0.99])
MOST_CATEGORIES, LEAST_CATEGORY_SHARE = 20, 0.01
MOST_TEXTS, MOST_WORDS, WORD_BUCKETS = 4000, 1000, 2**16
SPARSEST_SERIAL = 3  # numbers of its range for each row


class Histogram(Record):
    """The training rows in each bin. The last has those whose cell is missing."""

    edges: tuple[float, ...]  # a number goes into the first bin whose edge it does not exceed
    counts: tuple[int, ...]


class ColumnSummary(Record):
    """What a model keeps of one feature. For text, `cells` has the lengths."""

    cells: Histogram
    categories: tuple[int, ...] = ()  # those with a bin of their own; then come the other known and the new
    end: float | None = None  # of dates or serial numbers, which are expected to go on beyond it
    vocabulary: tuple[int, ...] = ()  # the hashes of a text's common words
    familiarity: Histogram | None = None  # the share of each text's words that are among those


class Drift(NamedTuple):
    """How one column of a new table differs from training."""

    drifted: bool
    distance: float
    p_value: float
    change: str


def summarise(
    columns: Sequence[Column], values: Floats, texts: Texts, rng: Generator
) -> tuple[ColumnSummary, ...]:
    """Each feature's summary, from parsed training rows."""
    some = texts.only(rng.permutation(len(values))[:MOST_TEXTS])
    return tuple(
        _of_texts(some.strings(at))
        if column.kind == "text"
        else _of_categories(values[:, at])
        if column.kind == "categorical"
        else _of_numbers(values[:, at], column)
        for at, column in enumerate(columns)
    )


def compare(
    summaries: Sequence[ColumnSummary], columns: Sequence[Column], values: Floats, texts: Texts
) -> list[Drift]:
    """How each feature of some parsed rows differs from its summary."""
    found = []
    for at, (summary, column) in enumerate(zip(summaries, columns, strict=True)):
        if column.kind == "text":
            change = _text_change(summary, texts.strings(at))
        elif column.kind == "categorical":
            change = _category_change(summary, column, values[:, at])
        else:
            change = _number_change(summary, column, values[:, at])
        is_real = change.p_value * len(columns) < FALSE_ALARMS
        found.append(change._replace(drifted=is_real and change.distance >= LEAST_DISTANCE))
    return found


def _of_numbers(cells: Floats, column: Column) -> ColumnSummary:
    known = cells[~np.isnan(cells)]
    is_serial = column.whole and len(np.unique(known)) == len(known) > LEAST_ROWS
    goes_on = column.is_date or (is_serial and np.ptp(known) < SPARSEST_SERIAL * len(known))
    end = quantiles(cells, np.ones(1))[0]
    return ColumnSummary(cells=_histogram(cells), end=end if goes_on and np.isfinite(end) else None)


def _of_categories(cells: Floats) -> ColumnSummary:
    counts = np.bincount(cells[cells >= 0].astype(np.intp))
    least = max(2 * LEAST_ROWS, LEAST_CATEGORY_SHARE * len(cells))
    own = tuple(int(at) for at in np.argsort(-counts, kind="stable")[:MOST_CATEGORIES] if counts[at] >= least)
    # A category that is known only thanks to this very row would be new in a row that came later.
    cells = np.where(np.isin(cells, np.flatnonzero(counts == LEAST_ROWS)), -1, cells)
    bins = _category_bins(cells, own)
    return ColumnSummary(cells=Histogram(edges=(), counts=tuple(bins.tolist())), categories=own)


def _of_texts(cells: list[str]) -> ColumnSummary:
    """One half gives the vocabulary, so that the other is as new to it as later rows are."""
    half = len(cells) // 2
    holders = Counter(word for cell in cells[:half] for word in set(_words(cell))).most_common(MOST_WORDS)
    vocabulary = tuple(sorted(word for word, count in holders if count >= LEAST_ROWS))
    familiarity = _histogram(_familiar_shares(cells[half:], vocabulary))
    return ColumnSummary(cells=_histogram(_lengths(cells)), vocabulary=vocabulary, familiarity=familiarity)


def _words(text: str) -> list[int]:
    return [zlib.crc32(word.encode()) % WORD_BUCKETS for word in re.findall(r"\w+", text.casefold())]


def _lengths(cells: Sequence[str]) -> Floats:
    return np.array([len(cell) or np.nan for cell in cells])


def _familiar_shares(cells: Sequence[str], vocabulary: Sequence[int]) -> Floats:
    known = set(vocabulary)
    words = map(_words, cells)
    return np.array([sum(map(known.__contains__, each)) / len(each) if each else np.nan for each in words])


def _histogram(cells: Floats) -> Histogram:
    """A least value that many rows hold gets a bin of its own, so that a move below it shows."""
    found = quantiles(cells, SHARES)
    edges = np.unique(found[~np.isnan(found)])
    if len(edges) and (cells == edges[0]).sum() >= LEAST_ROWS:
        edges = np.append(np.nextafter(edges[0], -np.inf), edges)
    return Histogram(edges=tuple(edges.tolist()), counts=tuple(_number_bins(cells, edges).tolist()))


def _number_bins(cells: Floats, edges: Sequence[float] | Floats) -> Indices:
    places = np.where(np.isnan(cells), len(edges) + 1, np.searchsorted(edges, cells))
    return np.bincount(places, minlength=len(edges) + 2)


def _category_bins(cells: Floats, own: Sequence[int]) -> Indices:
    counts = [np.count_nonzero(cells == index) for index in own]
    return np.array([*counts, (cells >= 0).sum() - sum(counts), (cells < 0).sum(), np.isnan(cells).sum()])


def _number_change(summary: ColumnSummary, column: Column, cells: Floats) -> Drift:
    if summary.end is None or (cells > summary.end).sum() <= (cells <= summary.end).sum():
        return _ordered_change(summary.cells, cells, _day if column.is_date else _plain)
    *filled, missing = summary.cells.counts
    after = np.bincount(np.isnan(cells), minlength=2)
    change = _change(np.array([sum(filled), missing]), after, {(1, 2): "missing"})
    return change if change.p_value < FALSE_ALARMS else change._replace(change="goes on where training ended")


def _plain(value: float) -> str:
    return number(value).replace(",", "")  # it may be a year


def _day(days: float) -> str:
    return str(np.datetime64(round(days), "D"))


def _category_change(summary: ColumnSummary, column: Column, cells: Floats) -> Drift:
    names = [*(quoted(column.categories[at]) for at in summary.categories), "other", "rare or new", "missing"]
    runs = {(at, at + 1): name for at, name in enumerate(names)}
    return _change(np.array(summary.cells.counts), _category_bins(cells, summary.categories), runs)


def _text_change(summary: ColumnSummary, cells: list[str]) -> Drift:
    assert summary.familiarity is not None
    shares = _familiar_shares(cells[:: max(1, len(cells) // MOST_TEXTS)], summary.vocabulary)
    changes = [
        _ordered_change(summary.cells, _lengths(cells), "{:.0f}".format, "length "),
        _ordered_change(summary.familiarity, shares, "{:.0%}".format, "familiar words "),
    ]
    change = max(changes, key=lambda each: (each.p_value < FALSE_ALARMS, each.distance))
    return change._replace(p_value=min(1, len(changes) * change.p_value))


def _ordered_change(
    histogram: Histogram, cells: Floats, spell: Callable[[float], str], what: str = ""
) -> Drift:
    edges = histogram.edges
    lows, highs = ["", *(f"above {spell(e)}" for e in edges)], [*(f"up to {spell(e)}" for e in edges), ""]
    if len(edges) > 1 and edges[0] == np.nextafter(edges[1], -np.inf):
        lows[1], highs[0] = f"from {spell(edges[1])}", f"below {spell(edges[1])}"
    runs = {
        (start, stop): what + " ".join(filter(None, [lows[start], highs[stop - 1]]))
        for start, stop in combinations(range(len(lows) + 1), 2)
    }
    del runs[0, len(lows)]  # all that are not missing
    runs[len(lows), len(lows) + 1] = "missing"
    return _change(np.array(histogram.counts), _number_bins(cells, edges), runs)


def _change(before: Indices, after: Indices, runs: Mapping[tuple[int, int], str]) -> Drift:
    """Compare two histograms. `runs` has the words for each run of bins that is tested."""
    from scipy.stats import hypergeom

    old, new = (np.array([counts[start:stop].sum() for start, stop in runs]) for counts in (before, after))
    trained, given = int(before.sum()), int(after.sum())
    chance = hypergeom(trained + given, old + new, given)
    p_values = 2 * np.minimum(chance.cdf(new), chance.sf(new - 1))
    distance = np.sqrt(np.square(np.sqrt(before / trained) - np.sqrt(after / given)).sum() / 2)
    # The words are for the run that grew most, of those that are about as far from chance as any.
    is_clear = p_values <= max(p_values.min(), FALSE_ALARMS / len(runs))
    rises = new / given - old / trained
    at = int(np.where(is_clear, np.maximum(rises, -rises / 2), -1).argmax())
    words = (
        f"{list(runs.values())[at]}: {old[at] / trained:.0%} of rows in training, {new[at] / given:.0%} now"
    )
    return Drift(False, float(distance), float(min(1, len(runs) * p_values.min())), words)
