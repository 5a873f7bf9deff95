"""A small stacked strip for each of many names."""

from itertools import groupby

import numpy as np
from markupsafe import Markup

from evo.report.drawing.markup import colour, legend, tag
from evo_core.plots import Shares
from evo_core.types import Floats

MOST_STEPS = 50
MOST_STRIPS = 400
HEIGHT = 40


def draw_shares(shares: Shares) -> Markup:
    steps = shares.counts.shape[2]
    starts = np.linspace(0, steps, min(MOST_STEPS, steps), endpoint=False).astype(np.intp)
    counts = np.add.reduceat(shares.counts, starts, axis=2)
    fractions = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    shown = np.sort(np.argsort(-fractions.std(axis=2).sum(axis=1), kind="stable")[:MOST_STRIPS])
    strips = [_strip(shares, at, fractions[at]) for at in shown]
    looks = [*map(colour, range(len(shares.parts) - 1)), "pale"]
    drawn = legend(zip(shares.parts, looks, strict=True))
    drawn += tag("ul", *strips, class_="strips many" if len(strips) > 40 else "strips")
    if len(strips) < len(shares.names):
        drawn += tag("p", f"Of {len(shares.names):,}, these {len(strips)} changed most.", class_="caption")
    return drawn


def _strip(shares: Shares, at: int, fractions: Floats) -> Markup:
    """`fractions` is (parts, steps). The tallest area is drawn first, and the lower ones over it."""
    tops = (HEIGHT * (1 - fractions.cumsum(axis=0)[:-1])).round().astype(int).tolist()
    areas = [tag("path", d=_area(top), class_=colour(part)) for part, top in enumerate(tops)]
    box = f"0 0 {fractions.shape[1]} {HEIGHT}"
    strip = tag("svg", *reversed(areas), viewBox=box, preserveAspectRatio="none", class_="filled")
    totals = shares.counts[at].sum(axis=1, dtype=float)
    overall = zip(shares.parts, totals / max(totals.sum(), 1e-12), strict=True)
    tooltip = f"{shares.names[at]}: " + ", ".join(f"{part} {share:.0%}" for part, share in overall)
    return tag("li", tag("bdi", shares.names[at]), strip, title=tooltip)


def _area(tops: list[int]) -> str:
    stairs = "".join(f"V{top}h{len(list(run))}" for top, run in groupby(tops))
    return f"M0 {HEIGHT}{stairs}V{HEIGHT}z"
