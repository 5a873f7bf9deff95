"""A grid of shaded cells, with their numbers where those fit."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from evo.report.drawing.markup import colour, label, number, svg, tag, text_width
from evo_core.plots import Heatmap

LONGEST_NAME = 12  # ems
MOST_TOOLTIPS = 1000
SHADES = 20


def draw_heatmap(heatmap: Heatmap) -> Markup:
    rows, columns = heatmap.values.shape
    cell = max(9, min(76, (240 if columns <= 8 else 340 if columns <= 12 else 880) // max(rows, columns)))
    font = min(12, cell - 1)
    is_upright = font * _room(heatmap.columns) > cell - 4
    left = 30 + font * _room(heatmap.rows)
    top = 28 + font * (_room(heatmap.columns) if is_upright else 1)
    width, height = cell * columns, cell * rows

    names = [
        label(name, LONGEST_NAME, x=-6, y=cell * (at + 0.5), class_="end")
        for at, name in enumerate(heatmap.rows)
    ]
    for at, name in enumerate(heatmap.columns):
        where = f"translate({cell * (at + 0.5)} " + ("-6) rotate(-90)" if is_upright else "-12)")
        names.append(label(name, LONGEST_NAME, transform=where, class_=None if is_upright else "middle"))
    parts = [
        tag("rect", width=width, height=height, class_="backdrop"),
        *_cells(heatmap, cell),
        tag("g", *names, font_size=font, class_="centred"),
        tag("text", heatmap.column_label, x=width / 2, y=12 - top, class_="middle axis"),
        tag(
            "text",
            heatmap.row_label,
            transform=f"translate({12 - left:.0f} {height / 2}) rotate(-90)",
            class_="middle axis",
        ),
    ]
    grid = tag("g", *parts, transform=f"translate({left:.0f} {top:.0f})")
    return svg(heatmap.title, left + width + 2, top + height + 2, [grid])


def _room(names: Sequence[str]) -> float:
    return min(LONGEST_NAME, max(map(text_width, names)))


def _cells(heatmap: Heatmap, cell: int) -> list[Markup]:
    """Those that are not zero. Where they are many, the cells of one shade share a path."""
    filled = np.argwhere(np.isfinite(heatmap.values) & (heatmap.values != 0)).tolist()
    paths: dict[tuple[float, str], str] = {}
    numbers, widest = [], 1.0
    for row, column in filled:
        shade, value = float(heatmap.shades[row, column]), number(float(heatmap.values[row, column]))
        tooltip = f"{heatmap.rows[row]} → {heatmap.columns[column]}: {value}"
        level = np.copysign(0.15 + 0.85 * round(abs(shade) * SHADES) / SHADES, shade)
        key = (level, tooltip if len(filled) <= MOST_TOOLTIPS else "")
        paths[key] = paths.get(key, "") + f"M{column * cell} {row * cell}h{cell - 1}v{cell - 1}h{1 - cell}z"
        x, y, look = cell * (column + 0.5), cell * (row + 0.5), "light" if abs(level) > 0.7 else None
        numbers.append(tag("text", value, x=x, y=y, class_=look))
        widest = max(widest, text_width(value))
    font = min(13, (cell - 6) / widest)
    shapes = [
        tag("path", tooltip and tag("title", tooltip), d=d, class_=colour(int(level < 0)), opacity=abs(level))
        for (level, tooltip), d in paths.items()
    ]
    written = tag("g", *(numbers if font >= 7 else ()), font_size=font, class_="middle centred counts")
    return [tag("g", *shapes, class_="filled"), written]
