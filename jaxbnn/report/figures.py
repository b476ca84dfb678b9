"""The report's figures, as SVG text."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DateFormatter, DayLocator
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray
from scipy import stats

from jaxbnn.report.assessment import Assessment
from jaxbnn.report.effects import Effect
from jaxbnn.report.style import COLORS, WIDTH_INCHES, house_style, to_svg
from jaxbnn.tables.columns import Date, Duration, span_of

BLUE = COLORS[0]
SHADES = LinearSegmentedColormap.from_list("shades", ["white", BLUE])
HISTOGRAM_HEIGHT = 0.15  # Of a panel.


def fit_figure(found: Assessment, target: str) -> str:
    """The density of observations and of residuals against predictions."""
    with house_style():
        figure = _figure(3.4)
        left, right = figure.subplots(1, 2)
        for axes, values in ((left, found.y), (right, found.y - found.mean)):
            _draw_density(axes, found.mean, values)
            axes.locator_params("x", nbins=5)
            axes.set_xlabel(f"predicted {_label(target)}")
        left.axline((found.mean.mean(),) * 2, slope=1, color="0.2", linewidth=0.8)
        right.axhline(0, color="0.2", linewidth=0.8)
        left.set(title="Fit", ylabel=f"observed {_label(target)}")
        right.set(title="Residuals", ylabel="observed \N{MINUS SIGN} predicted")
        return to_svg(figure)


def calibration_figure(found: Assessment) -> str:
    """Coverage at every level, and where observations fall in their predictive distributions."""
    with house_style():
        figure = _figure(3.2)
        left, right = figure.subplots(1, 2)
        levels, rows = np.linspace(0, 1, 101), len(found.y)
        low, high = (stats.binom.ppf(share, rows, levels) / rows for share in (0.025, 0.975))
        left.fill_between(levels, low, high, color="0.88", linewidth=0)
        left.plot(levels, levels, color="0.2", linewidth=0.8)
        left.plot(levels, [found.coverage(level) for level in levels], color=BLUE)
        left.set(title="Coverage", xlabel="interval's level", ylabel="rows inside it")
        right.hist(found.rank, 10, range=(0, 1), color=BLUE, alpha=0.7, rwidth=0.94)
        right.axhline(rows / 10, color="0.2", linewidth=0.8)
        right.set(title="Ranks", xlabel="predicted chance of a lower value", ylabel="rows")
        for axis in (left.xaxis, left.yaxis, right.xaxis):
            axis.set_major_formatter(PercentFormatter(1))
        return to_svg(figure)


def reliability_figure(found: Assessment) -> str:
    """How often a class occurs against the probability that it was given. Of two, the second."""
    chances = found.chances
    occurs = found.y[:, None] == np.arange(chances.shape[1])
    chances, occurs = (own[:, int(own.shape[1] == 2) :].ravel() for own in (chances, occurs))
    counts, expected, observed = (
        np.histogram(chances, 10, (0, 1), weights=own)[0] for own in (None, chances, 1.0 * occurs)
    )
    sizes, given, met = counts[counts > 0], *(own[counts > 0] for own in (expected, observed))
    low, high = (stats.binom.ppf(share, sizes, given / sizes) / sizes for share in (0.025, 0.975))
    with house_style():
        figure = _figure(3.2)
        left, right = figure.subplots(1, 2, sharex=True)
        left.vlines(given / sizes, low, high, color="0.85", linewidth=7)
        left.plot([0, 1], [0, 1], color="0.2", linewidth=0.8)
        left.plot(given / sizes, met / sizes, "o-", color=BLUE, markersize=4)
        left.set(title="Reliability", xlabel="predicted probability", ylabel="share that occurred")
        right.bar(np.arange(0.05, 1, 0.1), counts, 0.094, color=BLUE, alpha=0.7)
        right.set(title="Sharpness", xlabel="predicted probability", ylabel="predictions")
        for axis in (left.xaxis, left.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        return to_svg(figure)


def inclusion_figure(inclusion: pd.Series) -> str:
    with house_style():
        figure = _figure(0.7 + 0.24 * len(inclusion), width=6.5)
        axes = figure.subplots()
        places = np.arange(len(inclusion))
        axes.bar_label(axes.barh(places, inclusion, color=BLUE, alpha=0.8), fmt="%.2f", padding=3)
        axes.set_yticks(places, [_label(name) for name in inclusion.index])
        axes.set(xlim=(0, 1.08), ylim=(len(places) - 0.4, -0.6), xlabel="share of draws")
        return to_svg(figure)


def effect_figure(effects: Sequence[Effect], predicted: str) -> str:
    """One panel a column, on one scale so that their sizes can be compared."""
    columns = 2 if len(effects) == 4 else min(len(effects), 3)
    rows = math.ceil(len(effects) / columns)
    with house_style():
        figure = _figure(2.3 * rows + 0.3, WIDTH_INCHES if columns > 1 else 6.5)
        for index, effect in enumerate(effects):
            first = figure.axes[0] if index else None
            axes = figure.add_subplot(rows, columns, index + 1, sharey=first)
            axes.use_sticky_edges = False
            axes.axhline(0, color="0.85", linewidth=0.8)
            (_draw_curve if effect.is_curve else _draw_levels)(axes, effect)
            within = f", over one {effect.cycle}" if effect.cycle else ""
            within += f", on {_label(effect.label, 12)}" if effect.label else ""
            axes.set_title(_label(effect.column.name, max(32 - len(within), 12)) + within)
        figure.supylabel(f"change in {_label(predicted, 48)}", fontsize=9)
        return to_svg(figure)


def trace_figure(traces: dict[str, NDArray]) -> str:
    """One panel for each (chains, draws) quantity."""
    with house_style():
        figure = _figure(2.3)
        for index, (title, values) in enumerate(traces.items()):
            axes = figure.add_subplot(1, len(traces), index + 1)
            axes.set_prop_cycle(color=COLORS)
            axes.plot(values.T, linewidth=0.6, alpha=0.85)
            axes.set(title=title, xlabel="draw")
        return to_svg(figure)


def _draw_density(axes: Axes, x: NDArray, y: NDArray) -> None:
    """Counts on a round grid, in place of a dot for each row."""
    bins = int(np.clip(1.5 * math.sqrt(len(x)), 8, 40))
    spans = [span_of(own) or (own[0] - 1, own[0] + 1) for own in (x, y)]
    counts, *edges = np.histogram2d(x, y, bins, spans)
    shades = PowerNorm(0.5, 0, max(counts.max(), 2))
    axes.pcolormesh(
        *edges, np.ma.masked_equal(counts.T, 0), cmap=SHADES, norm=shades, rasterized=True
    )


def _draw_curve(axes: Axes, effect: Effect) -> None:
    values, bins = effect.values, effect.bins
    if isinstance(effect.column, Duration):
        name, unit = ("hours", 3600) if np.ptp(values.total_seconds()) > 7200 else ("seconds", 1)
        values, bins = values.total_seconds() / unit, bins.total_seconds() / unit
        axes.set_xlabel(name)
    axes.fill_between(values, effect.low, effect.high, color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(values, effect.mean, color=BLUE)
    if not effect.cycle:
        heights = HISTOGRAM_HEIGHT * np.append(effect.counts, 0) / max(effect.counts.max(), 1)
        place = axes.get_xaxis_transform()
        axes.fill_between(bins, heights, step="post", color="0.85", lw=0, transform=place, zorder=0)
    if isinstance(effect.column, Date):
        is_week = effect.cycle == "week"
        locator = DayLocator() if is_week else AutoDateLocator(minticks=2, maxticks=6)
        formatter = DateFormatter("%a") if is_week else ConciseDateFormatter(locator)
        axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    else:
        axes.locator_params("x", nbins=4)


def _draw_levels(axes: Axes, effect: Effect) -> None:
    places = np.arange(len(effect.mean))
    axes.bar(places, effect.high - effect.low, 0.6, effect.low, color=BLUE, alpha=0.25)
    axes.hlines(effect.mean, places - 0.3, places + 0.3, color=BLUE)
    labels = [_label(str(value), 14) or "(empty)" for value in effect.values]
    axes.set_xticks(places, labels)
    if len(labels) * max(map(len, labels)) > 30:
        axes.set_xticks(places, labels, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_xlim(-0.5, len(places) - 0.5)


def _figure(height: float, width: float = WIDTH_INCHES) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _label(name: str, longest: int = 32) -> str:
    text = "".join(c if c.isprintable() else " " for c in name)  # XML has no control characters.
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[1 - half :]}"
