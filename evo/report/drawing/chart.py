"""Lines and dots between two axes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from evo.report.drawing.markup import COLOURS, colour, label, legend, number, svg, tag, text_width
from evo.report.drawing.scale import Scale
from evo_core.plots import Chart, Series
from evo_core.types import Floats

WIDTH, HEIGHT, FONT = 500, 290, 12
TOP, BOTTOM, RIGHT = 10, HEIGHT - 44, WIDTH - 16
FEW_POINTS = 30  # up to here, each point of a line is marked


@dataclass(frozen=True)
class Frame:
    horizontal: Scale
    vertical: Scale

    @property
    def left(self) -> float:
        return 30 + FONT * max(map(text_width, self.vertical.ticks.values()))

    def x(self, values: ArrayLike) -> Floats:
        return self.horizontal.place(values, self.left + 10, RIGHT - 10).round(1)

    def y(self, values: ArrayLike) -> Floats:
        return self.vertical.place(values, BOTTOM, TOP).round(1)


def draw_chart(chart: Chart) -> Markup:
    across = _joined([series.x for series in chart.series])
    up = _joined([values for series in chart.series for values in (series.y, *(series.interval or ()))])
    frame, places = Frame(Scale.fit(chart.x, across), Scale.fit(chart.y, up)), count()
    styled = [(each, "guide" if each.style == "guide" else _look(next(places))) for each in chart.series]
    marks = [
        tag("g", *_marks(each, frame, shift), class_=f"series {look}")
        for (each, look), shift in zip(styled, _shifts(chart), strict=True)
    ]
    marks.reverse()  # the first series lies on top
    if not np.isfinite(up).any():
        marks.append(tag("text", "no finite value", x=WIDTH / 2, y=BOTTOM / 2, class_="middle axis"))
    key = legend((each.name, look) for each, look in styled if each.name)
    return key + svg(chart.title, WIDTH, HEIGHT, [*_axes(chart, frame), *marks])


def _joined(parts: list[ArrayLike]) -> Floats:
    return np.concatenate([np.empty(0), *(np.asarray(part, float) for part in parts)])


def _look(place: int) -> str:
    return colour(place) + (" dashed" if place // COLOURS % 2 else "")


def _shifts(chart: Chart) -> Floats:
    """A few pixels sideways for the series with intervals, whose bars would hide each other."""
    has_bars = np.array([series.interval is not None for series in chart.series], bool)
    rivals = int(has_bars.sum())
    return np.asarray(has_bars * (has_bars.cumsum() - (rivals + 1) / 2) * min(5, 20 / max(rivals, 1)))


def _axes(chart: Chart, frame: Frame) -> Iterator[Markup]:
    for value, text in frame.vertical.ticks.items():
        y = float(frame.y(value))
        yield tag("path", d=f"M{frame.left:.1f} {y}H{RIGHT}", class_="grid")
        yield tag("text", text, x=frame.left - 6, y=y + 4, class_="end tick")
    ticks = frame.horizontal.ticks
    is_crowded = FONT * sum(text_width(text) + 1 for text in ticks.values()) > RIGHT - frame.left
    for value, text in list(ticks.items())[:: 2 if is_crowded else 1]:
        x = float(frame.x(value))
        yield tag("path", d=f"M{x} {BOTTOM}v5", class_="grid")
        yield tag("text", text, x=x, y=BOTTOM + 19, class_="middle tick")
    yield label(chart.x.label, 32, x=(frame.left + RIGHT) / 2, y=HEIGHT - 6, class_="middle axis")
    upward = chart.y.label + (" (log scale)" if frame.vertical.is_log else "")
    yield label(upward, 20, transform=f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)", class_="middle axis")


def _marks(series: Series, frame: Frame, shift: float) -> Iterator[Markup]:
    xs, ys = (frame.x(series.x) + shift).round(1), frame.y(series.y)
    is_drawn = np.isfinite(xs + ys)
    if series.style == "dots":
        dots = (tag("circle", cx=x, cy=y, r=2.8) for x, y in zip(xs[is_drawn], ys[is_drawn], strict=True))
        yield tag("g", *dots, class_="dots")
        return
    if series.interval:
        bars = np.column_stack([xs, *map(frame.y, series.interval)])
        path = "".join(f"M{x} {low}V{high}" for x, low, high in bars[np.isfinite(bars).all(axis=1)])
        yield tag("path", d=path, class_="interval")
    follows, precedes = np.append(False, is_drawn)[:-1], np.append(is_drawn, False)[1:]
    yield tag("path", d="".join(f"{'ML'[int(follows[k])]}{xs[k]} {ys[k]}" for k in np.flatnonzero(is_drawn)))
    if series.style == "line":  # a point between two gaps would not be seen without its mark
        values = np.column_stack([np.asarray(series.x, float), np.asarray(series.y, float)])
        for k in np.flatnonzero(is_drawn & ((len(xs) <= FEW_POINTS) | ~(follows | precedes))):
            yield tag("circle", tag("title", ": ".join(map(number, values[k]))), cx=xs[k], cy=ys[k], r=3.2)
