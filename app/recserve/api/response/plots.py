"""A model's panels as one SVG picture."""

import io
import threading
import unicodedata
import warnings
from collections.abc import Sequence
from functools import singledispatch
from itertools import accumulate
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox

from recserve.families.panels import Bars, Grid, Lines, Panel, Scatter

# Labels stay text: the browser draws any script with its own fonts, and `$` does not start a formula.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recserve",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "figure.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.12,
}
_LONGEST_LABEL = 36
_MOST_NUMBERED_CENTRES = 20
_drawing = threading.Lock()


def draw(panels: Sequence[Panel], columns: int = 2) -> bytes:
    rows = [panels[start : start + columns] for start in range(0, len(panels), columns)]
    width = 5 if columns == 1 else 11 if len(panels) > 1 else 7
    heights = [max(map(_height, row)) for row in rows] or [1]
    svg = io.BytesIO()
    # matplotlib's settings are global.
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width, sum(heights)), layout="constrained")
        cells = figure.add_gridspec(len(heights), 2, height_ratios=heights)
        for down, row in enumerate(rows):
            for across, panel in enumerate(row):
                # A subfigure has its own margins, so one panel's long labels do not squeeze the panel above it.
                cell = cells[down, across] if len(row) == 2 else cells[down, :]
                part = figure.add_subfigure(cell)
                part.suptitle(_label(panel.title, 50))
                axes = part.add_subplot()
                if not isinstance(panel, Bars):
                    axes.set(xlabel=_label(panel.x_label, 44), ylabel=_label(panel.y_label, 36))
                _fill(panel, axes)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return svg.getvalue()


def _height(panel: Panel) -> float:
    """In inches, with room for a line of text at each bar or class."""
    if isinstance(panel, Bars):
        return 1.4 + 0.22 * len(panel.labels)
    return 4.4 + (0.06 * len(panel.labels) if isinstance(panel, Grid) else 0)


def _width(text: str) -> int:
    """In Latin letters, of which a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _label(text: object, longest: int = _LONGEST_LABEL) -> str:
    """No wider than `longest` Latin letters, and without the control characters that XML forbids."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text)[: longest + 1])
    if _width(shown) <= longest:
        return shown
    return shown[: sum(width < longest for width in accumulate(map(_width, shown)))] + "…"


@singledispatch
def _fill(panel: Panel, axes: Axes) -> None:
    raise TypeError(panel)


@_fill.register
def _lines(panel: Lines, axes: Axes) -> None:
    lines = [axes.plot(x, y, marker="o" if len(x) <= 40 else "", markersize=3)[0] for x, y in panel.series.values()]
    axes.grid(alpha=0.25)
    if all(float(step).is_integer() for x, _ in panel.series.values() for step in x):
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if len(lines) > 1:
        axes.legend(lines, [_label(name) for name in panel.series], frameon=False)


@_fill.register
def _bars(panel: Bars, axes: Axes) -> None:
    axes.barh(range(len(panel.labels)), panel.values)
    axes.set_yticks(range(len(panel.labels)), [_label(label) for label in panel.labels])
    axes.set_xlabel(_label(panel.value_label, 44))
    axes.invert_yaxis()


@_fill.register
def _scatter(panel: Scatter, axes: Axes) -> None:
    groups = np.zeros(len(panel.points), int) if panel.groups is None else panel.groups
    palette = matplotlib.colormaps["tab10" if groups.max(initial=0) < 10 else "tab20"]
    size = 4 if len(panel.points) < 500 else 2
    for shade in np.unique(groups % palette.N):
        axes.plot(*panel.points[groups % palette.N == shade].T, "o", color=palette(shade), ms=size, mew=0, alpha=0.7)
    if panel.centres is not None:
        axes.plot(*panel.centres.T, "X", color="black", mec="white", ms=10 if len(panel.centres) < 30 else 6)
        if len(panel.centres) <= _MOST_NUMBERED_CENTRES:
            _name_points(axes, [str(number) for number in range(len(panel.centres))], panel.centres)
    _name_points(axes, panel.labels, panel.points)


def _name_points(axes: Axes, labels: Sequence[str], points: np.ndarray) -> None:
    """Labels near the right edge run leftwards, and one that would cover an earlier one is left out."""
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()])
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.8}
    taken: list[Bbox] = []
    for label, point in zip(labels, points, strict=False):
        # In shares of the panel. Its real size is not known until the labels have been laid out.
        text, (across, up) = _label(label, 22), (point - low) / (high - low)
        width = 0.015 * (_width(text) + 1)
        fits = across + width < 1
        box = Bbox.from_bounds(across if fits else across - width, up, width, 0.04)
        if not box.count_overlaps(taken):
            taken.append(box)
            offset, side = ((4, 5), "left") if fits else ((-4, 5), "right")
            axes.annotate(text, point, xytext=offset, textcoords="offset points", ha=side, fontsize=8, bbox=backing)


@_fill.register
def _grid(panel: Grid, axes: Axes) -> None:
    labels, centres = [_label(label, 24) for label in panel.labels], np.arange(len(panel.labels)) + 0.5
    axes.pcolormesh(panel.counts, cmap="Blues")
    crowded = len(labels) * (max(map(_width, labels)) + 1) > 45
    slant: dict[str, Any] = (
        {"rotation": 45 if len(labels) <= 12 else 90, "va": "center", "ha": "right", "rotation_mode": "anchor"}
        if crowded
        else {}
    )
    size = max(5, min(9, 220 / len(labels)))
    axes.set_xticks(centres, labels, fontsize=size, **slant)
    axes.set_yticks(centres, labels, fontsize=size)
    axes.invert_yaxis()
    if len(labels) <= 12:
        size = min(9, 320 / len(labels) / len(f"{panel.counts.max():.0f}"))
        for (row, column), count in np.ndenumerate(panel.counts):
            colour = "white" if count > panel.counts.max() / 2 else "black"
            axes.text(column + 0.5, row + 0.5, f"{count:.0f}", ha="center", va="center", color=colour, fontsize=size)
