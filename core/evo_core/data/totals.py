"""Rows that are totals or subtotals of other rows, found by their arithmetic and not by their label.

A match is scored in bits: how finely the row hits the sum, and how far it towers over its terms. Chance has a
try at every row, so the bits that are needed grow with the logarithm of their number.
"""

import numpy as np

from evo_core.types import Floats, Indices, Mask

LONGEST_BLOCK = 1 << 16  # of rows under one subtotal
WEAK = 6.0  # bits that make a row one of a series of subtotals
MISMATCH = 1.5  # bits that a column costs in which the row holds neither the sum nor the mean


def find_totals(values: Floats) -> Indices:
    """The rows that sum up others: all of them, or the block above or below.

    Example:
        >>> sales = np.random.default_rng(0).integers(100, 999, (30, 2))
        >>> find_totals(np.vstack([sales, sales.sum(axis=0)]).astype(float))
        array([30])
    """
    values = np.where(np.abs(values) < 1e100, values, np.nan)
    if len(values) < 4 or not values.size:
        return np.empty(0, np.intp)
    sums, needed = _Sums(values), 10 + np.log2(len(values))
    below, above = sums.subtotals(values, needed), sums.subtotals(values[::-1], needed)[::-1]
    is_total = below if below.sum() >= above.sum() else above
    if not is_total.any():
        is_total = sums.summary(values, needed) | sums.summary(values[::-1], needed)[::-1]
    rest = np.where(is_total[:, None], np.nan, values)
    sizes = np.abs(np.nan_to_num(rest))
    for row in np.unique(sizes.argmax(axis=0)):  # a grand total may be anywhere, as in a sorted table
        others = np.delete(rest, row, axis=0)
        if sums.score(rest[row], others) >= needed:
            second = np.nan_to_num(np.abs(others)).sum(axis=1).argmax()  # in 1, 2, 4, 8, it is a sum as well
            is_total[row] = sums.score(others[second], np.delete(others, second, axis=0)) < needed
    return np.flatnonzero(is_total)


class _Sums:
    def __init__(self, values: Floats) -> None:
        distinct = [np.unique(column[~np.isnan(column)]) for column in values.T]
        self.gaps = np.array([np.diff(each).min() if len(each) > 1 else np.inf for each in distinct])
        self.steps = np.array([_last_digit(each[:1000]) for each in distinct])

    def _slack(self, totals: Floats, terms: Floats | int) -> Floats:
        """The terms may have been rounded after they were added."""
        return np.asarray(0.75 * self.steps * np.sqrt(terms) + 1e-9 * np.abs(totals))

    def score(self, row: Floats, block: Floats) -> float:
        terms, total = (~np.isnan(block)).sum(axis=0), np.nansum(block, axis=0)
        error, size = np.abs(row - total), np.abs(row)
        with np.errstate(divide="ignore", invalid="ignore"):
            bits = np.log2(size / np.maximum(self.gaps, 2 * error))
            height = np.log2(size / np.abs(np.nan_to_num(block)).max(axis=0))
            is_mean = np.abs(row - total / terms) <= np.maximum(self.steps, 0.005 * size)
        is_sum = (error <= self._slack(row, terms)) & ((np.nan_to_num(block) != 0).sum(axis=0) > 1)
        counts = is_sum & (bits >= 3)
        mismatches = (~np.isnan(row) & (error > self._slack(row, terms)) & ~is_mean).sum()
        evidence = (bits + np.clip(4 * height, 0, 12))[counts]
        _, first = np.unique(height[counts].round(9), return_index=True)  # proportional columns count once
        return float(evidence[first].sum() - MISMATCH * mismatches)

    def subtotals(self, values: Floats, needed: float) -> Mask:
        """Rows that each sum up the block above them, and those that sum up such blocks."""
        is_total, starts, evidence = np.zeros(len(values), bool), [0], 0.0
        while (found := self._next(values, starts[-1], len(starts) > 1)) is not None:
            row, bits = found
            is_total[row], evidence = True, evidence + max(0, bits - WEAK + 2)
            while row + 1 < len(values) and self._sums_blocks(values, is_total, starts, row + 1):
                row += 1
                is_total[row], evidence = True, evidence + 2
            starts.append(row + 1)
        return is_total & (evidence >= needed - WEAK + 2)

    def summary(self, values: Floats, needed: float) -> Mask:
        """Last rows, such as one for each region, that add up to all above: twice if one is a grand total."""
        tails = np.cumsum(np.nan_to_num(values[: -min(100, len(values) // 3) - 1 : -1]), axis=0)
        whole = np.nansum(values, axis=0)
        for times in (1, 2):
            is_near = np.abs(tails / times - (whole - tails)) <= self._slack(whole, len(values))
            is_near &= np.abs(tails) > 0.25 * np.nansum(np.abs(values), axis=0)  # not terms that cancel
            for count in (np.flatnonzero(is_near.any(axis=1)) + 1).tolist():
                total = np.where(is_near[count - 1], tails[count - 1] / times, np.nan)
                if count > times and self.score(total, values[:-count]) >= needed + 2 * WEAK:
                    return np.arange(len(values)) >= len(values) - count
        return np.zeros(len(values), bool)

    def _sums_blocks(self, values: Floats, is_total: Mask, starts: list[int], row: int) -> bool:
        if np.nan_to_num(np.abs(values[row]) - np.abs(values[row - 1])).max() <= 0:
            return False  # it is no larger than the last subtotal
        return any(
            self.score(values[row], values[start:row][~is_total[start:row]]) >= 2 * WEAK
            for start in {0, *starts[-50:-1]}
        )

    def _next(self, values: Floats, start: int, in_series: bool) -> tuple[int, float] | None:
        first, second = np.nan_to_num(values[start : start + 1]), np.nan_to_num(values[start + 1 : start + 2])
        if in_series and len(second) and second.any() and ((first == second) | (second == 0)).all():
            return start + 1, 0.0  # a block of one row
        for length in (256, LONGEST_BLOCK):
            window = values[start : start + length]
            before = np.cumsum(np.nan_to_num(window[:-1]), axis=0)
            terms = np.arange(1.0, len(window))[:, None]
            is_near = (np.abs(window[1:] - before) <= self._slack(before, terms)) & (
                np.abs(before) >= 8 * self.gaps
            )
            for offset in (np.flatnonzero(is_near.any(axis=1))[:20] + 1).tolist():
                if (bits := self.score(window[offset], window[:offset])) >= WEAK:
                    return start + offset, bits
        return None


def _last_digit(values: Floats) -> float:
    """The place to which numbers were rounded, or 0."""
    return next((10.0**-places for places in range(7) if (np.round(values, places) == values).all()), 0.0)
