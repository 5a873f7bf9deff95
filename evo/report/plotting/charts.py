"""Plots with axes, as Plotly figures. Each function takes a plot, and whether its room is narrow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import ArrayLike

from evo.report.plotting.style import (
    GREY,
    LARGEST,
    LETTER,
    PALE,
    PALETTE,
    Figure,
    Json,
    colour,
    hover,
    literal,
    numbers,
    text_width,
    two_lines,
)
from evo_core.errors import number
from evo_core.plots import Axis, Bars, Chart, Heatmap, Ranks, Series, Shares
from evo_core.types import Floats

HEIGHT = 300
BLANK = "#f5f6f8"  # an empty cell of a heatmap
FAR_APART = 30  # the ratio from which magnitudes are drawn logarithmically
FEW_POINTS = 30  # up to here, each point of a line is marked
MOST_ZEROS = 1000  # cells of a heatmap up to which the empty ones have a hover label too
MOST_STEPS, MOST_STRIPS, STRIPS_AT_ONCE = 40, 400, 16


def chart(plot: Chart, is_narrow: bool) -> Figure:
    """Lines and dots."""
    across = _joined([each.x for each in plot.series])
    up = _joined([values for each in plot.series for values in (each.y, *(each.interval or ()))])
    places = count()
    data = [_trace(plot, each, None if each.style == "guide" else next(places)) for each in plot.series]
    layout: Json = {
        "height": max(HEIGHT, 80 + 26 * len(plot.y.categories)),
        "xaxis": _axis(plot.x, across, 28 if is_narrow else 44, is_across=True),
        "yaxis": _axis(plot.y, up, 30, is_across=False),
        "showlegend": any(each.name for each in plot.series),
        "legend": {"traceorder": "reversed"},
    }
    if plot.y.categories:
        layout["yaxis"]["range"].reverse()
    if sum(each.interval is not None for each in plot.series) > 1:  # side by side, or bars hide each other
        layout |= {"scattermode": "group", "scattergap": 0.85}
    if not len(up):
        layout["annotations"] = [{"text": "no finite value", "xref": "paper", "yref": "paper", "y": 0.5}]
    return Figure(data[::-1], layout)


def _trace(plot: Chart, series: Series, place: int | None) -> Json:
    x, y = numbers(series.x), numbers(series.y)
    trace: Json = {"x": x, "y": y, "name": literal(series.name, 36), "showlegend": bool(series.name)}
    if place is None:
        line = {"color": GREY, "dash": "dash", "width": 1.2}
        return trace | {"mode": "lines", "line": line, "hoverinfo": "skip"}
    lines = [hover(series.name), *["%{text}"] * bool(len(series.notes))]
    lines += [_reading(plot.x, "x", "customdata[0]"), _reading(plot.y, "y", "customdata[1]")]
    if len(series.notes):
        trace["text"] = list(map(hover, series.notes))
    if series.interval is not None or plot.x.categories or plot.y.categories:
        ends = [numbers(each) for each in series.interval or ()]
        trace["customdata"] = list(map(list, zip(_named(plot.x, x), _named(plot.y, y), *ends, strict=True)))
    if series.interval is not None:
        trace["error_y"] = _error_bars(series.y, series.interval, colour(place))
        lines.append(f"from {_value(plot.y, 'customdata[2]')} to {_value(plot.y, 'customdata[3]')}")
    trace["hovertemplate"] = "<br>".join(filter(None, lines)) + "<extra></extra>"
    if series.style == "dots":
        marker = {"color": colour(place), "size": 6 if len(x) > FEW_POINTS else 8, "opacity": 0.6}
        return trace | {"mode": "markers", "marker": marker}
    # A point between two gaps would not be seen without its mark.
    is_marked = len(x) <= FEW_POINTS or None in y
    return trace | {
        "mode": "lines+markers" if is_marked else "lines",
        "marker": {"size": 6 if len(x) <= FEW_POINTS else 3},
        "line": {
            "color": colour(place),
            "shape": "hv" if series.style == "steps" else "linear",
            "dash": "dot" if place // len(PALETTE) % 2 else "solid",
        },
    }


def bars(plot: Bars, is_narrow: bool) -> Figure:
    """Horizontal bars."""
    reading = _reading(plot.axis, "x")
    trace: Json = {"type": "bar", "orientation": "h", "marker": {"color": colour(0)}}
    if plot.interval is not None:
        trace["error_x"] = _error_bars(plot.values, plot.interval, GREY)
        trace["customdata"] = list(map(list, zip(*map(numbers, plot.interval), strict=True)))
        reading += f"<br>from {_value(plot.axis, 'customdata[0]')} to {_value(plot.axis, 'customdata[1]')}"
    trace |= {
        "x": numbers(plot.values),
        "y": _keys(plot.names),
        "hovertext": list(map(hover, plot.names)),
        "hovertemplate": f"%{{hovertext}}<br>{reading}<extra></extra>",
    }
    values = _joined([[0], plot.values, *(plot.interval or ())])
    layout = {
        "height": 70 + 30 * max(len(plot.names), 2),
        "xaxis": _axis(plot.axis, values, 20 if is_narrow else 32, is_across=True),
        "yaxis": _names(plot.names, 18 if is_narrow else 28, has_room=True) | {"autorange": "reversed"},
        "hovermode": "y",
    }
    return Figure([trace], layout)


def ranks(plot: Ranks, is_narrow: bool) -> Figure:
    """From each name a line leads to its rank. Above those lie the groups' bars, and the ruler."""
    places, last = numbers(plot.ranks), max(len(plot.names), 1 + plot.difference)
    top = -1 - len(plot.groups) / 2

    def line(x: Sequence[object], y: Sequence[float], note: str, shade: str, width: float) -> Json:
        look = {"mode": "lines", "line": {"color": shade, "width": width}}
        return {"x": x, "y": y, "hovertext": note, "hoverinfo": "text"} | look

    data = [
        line([0.8, rank, rank], [at, at, top + 0.4], hover(name, f"mean rank {number(rank)}"), GREY, 1.2)
        | {"mode": "lines+markers", "marker": {"size": [0, 9, 0], "color": colour(0), "opacity": 1}}
        for at, (name, rank) in enumerate(zip(plot.names, places, strict=True))
    ]
    for at, (first, end) in enumerate(plot.groups):
        note = hover("not told apart:", *plot.names[first : end + 1])
        data.append(
            line(
                [plot.ranks[first] - 0.05, plot.ranks[end] + 0.05],
                [top + 0.8 + at / 2] * 2,
                note,
                colour(0),
                5,
            )
        )
    note = f"critical difference {number(plot.difference)}"
    data.append(line([1, 1 + plot.difference], [top, top], note, colour(1), 3))
    names = ["critical difference", *plot.names]
    layout = {
        "height": 60 + 32 * (len(plot.names) - top),
        "xaxis": {
            "title": {"text": "mean rank"},
            "side": "top",
            "range": [0.8, last + 0.2],
            "dtick": 1 + last // 10,
        },
        "yaxis": {
            "tickvals": [top, *range(len(plot.names))],
            "ticktext": [two_lines(name, 14 if is_narrow else 24) for name in names],
            "range": [len(plot.names) - 0.5, top - 0.5],
            "showgrid": False,
        },
    }
    return Figure(data, layout)


def heatmap(plot: Heatmap, is_narrow: bool) -> Figure:
    """Shaded cells, with their numbers where those fit."""
    values = np.asarray(plot.values, float)
    is_filled = np.isfinite(values) & (values != 0)
    written, notes = np.full(values.shape, "", object), np.full(values.shape, "", object)
    for row, column in np.argwhere(is_filled | (values.size <= MOST_ZEROS)).tolist():
        text = number(values[row, column])
        written[row, column] = text if is_filled[row, column] else ""
        notes[row, column] = hover(f"{plot.rows[row]} → {plot.columns[column]}: {text}")
    shades = np.nan_to_num(plot.shades).clip(-1, 1)
    shades = np.where(is_filled, np.copysign(0.12 + 0.88 * abs(shades), shades), 0).round(2)
    trace = {
        "type": "heatmap",
        "x": _keys(plot.columns),
        "y": _keys(plot.rows),
        "z": [[shade or 0 for shade in row] for row in shades.tolist()],
        "text": written.tolist() if len(plot.columns) <= 40 else None,
        "hovertext": notes.tolist(),
        "hoverinfo": "text",
        "colorscale": [[0, colour(1)], [0.5, BLANK], [1, colour(0)]],
        "textfont": {"size": 12},
    } | {"zmin": -1, "zmax": 1, "showscale": False, "xgap": int(len(plot.columns) <= 40), "ygap": 1}
    if plot.key:
        trace |= _key(*plot.key)

    letters = 12 if is_narrow else 20
    left, top = (LETTER * min(letters, _longest(names)) for names in (plot.rows, plot.columns))
    room = 300 if is_narrow else 440 if len(plot.columns) <= 12 else 700
    cell = (room - 35 - left) / max(len(plot.columns), 1)
    is_upright, fits = top > cell - 4, LETTER * _longest(written.ravel().tolist()) <= cell
    row_height = max(16, min(56, 300 // max(len(plot.rows), 1), int(cell) + 8))
    layout = {
        "height": 50 + 50 * bool(plot.key) + round(top if is_upright else 14) + row_height * len(plot.rows),
        "xaxis": _names(plot.columns, letters, plot.column_label, has_room=cell >= 30)
        | {"side": "top", "tickangle": -90 if is_upright else 0},
        "yaxis": _names(plot.rows, letters, plot.row_label, has_room=row_height >= 30)
        | {"autorange": "reversed"},
        "template": {"data": {"heatmap": [{"texttemplate": "%{text}" if fits else ""}]}},
    }
    return Figure([trace], layout)


def _key(negative: str, positive: str) -> Json:
    """A colour bar under a heatmap."""
    marks = {-1: f"{literal(negative)}: -1", 0: "0", 1: f"{literal(positive)}: 1"}
    bar = {"orientation": "h", "y": 0, "yanchor": "top", "thickness": 10, "len": 0.7, "outlinewidth": 0}
    bar |= {"tickvals": list(marks), "ticktext": list(marks.values()), "tickangle": 0}
    one_sided = {} if negative else {"zmin": 0, "colorscale": [[0, BLANK], [1, colour(0)]]}
    return {"showscale": True, "colorbar": bar} | one_sided


@dataclass(frozen=True)
class _Strips(Shares):
    """As many of the names as are shown at once. The counts are percentages, each for a few generations."""

    generations: Sequence[int] = ()


def pages_of(plot: Shares) -> Iterator[Shares]:
    """A few names at a time. Where they are many, those that changed most come first."""
    steps = plot.counts.shape[2]
    starts = np.linspace(0, steps, min(MOST_STEPS, steps), endpoint=False).astype(np.intp)
    counts = np.add.reduceat(np.asarray(plot.counts, float), starts, axis=2)
    percent = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
    order, caption = np.arange(len(plot.names)), ""
    if len(order) > STRIPS_AT_ONCE:
        order = np.argsort(-percent.std(axis=2).sum(axis=1), kind="stable")[:MOST_STRIPS]
        caption = "Those that changed most come first."
    for start in range(0, len(order), STRIPS_AT_ONCE):
        shown = order[start : start + STRIPS_AT_ONCE]
        title = f"{start + 1:,} to {start + len(shown):,} of {len(plot.names):,}"
        names = [plot.names[at] for at in shown]
        yield _Strips(title, names, plot.parts, percent[shown], (starts + 1).tolist(), caption=caption)


def shares(plot: _Strips, is_narrow: bool) -> Figure:
    """A strip of stacked bars for each name."""
    strips, colours = len(plot.names), [*map(colour, range(len(plot.parts) - 1)), PALE]
    data = [
        {"type": "bar", "y": counts.round().astype(int).tolist(), "yaxis": f"y{at + 1}", "meta": hover(name)}
        | ({"showlegend": False} if at else {})
        for at, name in enumerate(plot.names)
        for counts in plot.counts[at]
    ]
    parts = [  # Plotly hands these to the traces in turn
        {
            "name": literal(part, 24),
            "legendgroup": str(at),
            "marker": {"color": colours[at], "line": {"width": 0}},
            "hovertemplate": f"%{{meta}}<br>generation %{{x}}<br>{hover(part)}: %{{y}}%<extra></extra>",
        }
        for at, part in enumerate(plot.parts)
    ]
    for trace in data:
        trace["x0"], trace["dx"] = 1, (plot.generations[-1] - 1) / max(len(plot.generations) - 1, 1) or 1
    layout: Json = {
        "height": 90 + (150 if strips == 1 else 32 * strips),
        "xaxis": _axis(Axis("generation", "count"), np.array([1.0, plot.generations[-1]]), 20, is_across=True)
        | {"anchor": f"y{strips}", "showgrid": False, "hoverformat": ",.0f", "fixedrange": True},
        "template": {"data": {"bar": parts}},
        "legend": {"itemclick": False, "itemdoubleclick": False, "traceorder": "normal"},
    } | {"barmode": "stack", "bargap": 0, "showlegend": True}
    for at, name in enumerate(plot.names):
        ticks = {"tickvals": [50], "ticktext": [two_lines(name, 14 if is_narrow else 24)], "showgrid": False}
        layout[f"yaxis{at + 1 if at else ''}"] = (ticks if strips > 1 else {"ticksuffix": "%"}) | {
            "domain": [round(1 - (at + 1) / strips, 3), round(1 - (at + 0.12) / strips, 3)],
            "range": [0, 100],
            "fixedrange": True,
        }
    return Figure(data, layout)


def _axis(axis: Axis, values: Floats, letters: int, *, is_across: bool) -> Json:
    """`letters` is the room along it."""
    if axis.categories:
        return {
            "title": {"text": literal(axis.label, letters)},
            "tickvals": list(range(len(axis.categories))),
            "ticktext": [two_lines(name, 14) for name in axis.categories],
            "range": [-0.6, len(axis.categories) - 0.4],
        }
    values = np.append(values, axis.includes)
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    is_log = axis.kind == "magnitude" and 0 < FAR_APART * low < high
    largest = max(-low, high)
    is_extreme = largest >= 1e12 or 0 < (low if is_log else largest) < 1e-5
    drawn: Json = {
        "title": {"text": literal(axis.label, letters - 12 * is_log) + " (log scale)" * is_log},
        "type": "log" if is_log else "linear",
        "exponentformat": "power" if is_extreme else "none",  # Plotly's own choice is 12.4M and 300μ
    }
    if is_log:
        drawn |= {"minorloglabels": "complete"} | ({"dtick": "D2"} if high < 1000 * low else {})
    elif high - low <= 1e-12 * largest:  # Plotly would put 1 to each side, however small the value
        room = 1 if axis.kind == "count" else largest / 10 or 1
        drawn["range"] = [low - room if low else -room / 20, high + room]
    elif len(axis.includes):
        drawn["range"] = [low - (high - low) / 20, high + (high - low) / 20]
    if is_across and not is_log and high > low:  # Plotly spaces its ticks without a look at their length
        decimals = max(0, 1 - math.floor(math.log10(high - low)))
        length = 9 if is_extreme else len(f"{largest:,.{decimals}f}")
        drawn["nticks"] = max(3, min(9, 1 + letters // (length + 2)))
    if len(axis.ticks):
        room = (high - low) / 15 or 0.05
        drawn |= {"tickvals": list(axis.ticks), "range": [low - room, high + room]}
    if axis.kind == "share":
        drawn["tickformat"] = "~%"
    if axis.kind == "count" and high - low < 8 and not is_extreme:
        drawn["dtick"] = 1 if largest < 1000 else max(1, round(high - low) // 2)
    return drawn


def _names(names: Sequence[str], letters: int, label: str = "", *, has_room: bool) -> Json:
    """An axis over `_keys`. Where it is crowded, Plotly leaves some names out until one zooms in."""
    write = two_lines if has_room else literal
    aliases = {key: write(name, letters) for key, name in zip(_keys(names), names, strict=True)}
    title = {"text": literal(label, 30)}
    return {"type": "category", "labelalias": aliases, "title": title, "showgrid": False}


def _keys(names: Sequence[str]) -> list[str]:
    """Names themselves would merge where they are equal."""
    return list(map(str, range(len(names))))


def _named(axis: Axis, values: Sequence[float | None]) -> list[str]:
    names = dict(enumerate(map(hover, axis.categories)))
    return ["" if value is None else names.get(round(value), "") for value in values]


def _reading(axis: Axis, value: str, category: str = "") -> str:
    """A line of a hover template."""
    shown = f"%{{{category}}}" if axis.categories else _value(axis, value)
    return f"{hover(axis.label)}: {shown}" if axis.label else shown


def _value(axis: Axis, variable: str) -> str:
    return f"%{{{variable}:{'.4~p' if axis.kind == 'share' else ',.15~g'}}}"


def _error_bars(values: ArrayLike, interval: tuple[ArrayLike, ArrayLike], shade: str) -> Json:
    middle, low, high = (np.asarray(each, float) for each in (values, *interval))
    with np.errstate(invalid="ignore"):
        up, down = numbers(high - middle), numbers(middle - low)
    return {"array": up, "arrayminus": down, "color": shade, "thickness": 1.2, "width": 0}


def _joined(parts: Sequence[ArrayLike]) -> Floats:
    """Those of the values that can be drawn."""
    values = np.concatenate([np.empty(0), *(np.asarray(part, float).ravel() for part in parts)])
    return np.asarray(values[np.abs(values) < LARGEST])


def _longest(texts: Sequence[str]) -> float:
    return max((text_width(str(text)) for text in texts), default=0)
