"""Plots the rates of baton and its fastest peer as shares of the roofline, with their ranges."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from peers.rates import Rates


def draw_bars(axes: Axes, shares: Sequence[Sequence[float]], shift: float, name: str, colour: str) -> None:
    medians = [statistics.median(runs) for runs in shares]
    below = [median - min(runs) for median, runs in zip(medians, shares, strict=True)]
    above = [max(runs) - median for median, runs in zip(medians, shares, strict=True)]
    places = [row + shift for row in range(len(shares))]
    axes.barh(places, medians, height=0.4, xerr=[below, above], label=name, color=colour)


def plot_rates(models: Mapping[str, Sequence[Rates]], file: Path) -> None:
    figure = Figure(figsize=(4 + 3 * len(models), 4.5), layout="constrained")
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, models.items(), strict=True):
        draw_bars(axes, [row.shares_of_limit(row.ours) for row in rows], -0.2, "baton", "#2a6fbb")
        draw_bars(
            axes, [row.shares_of_limit(row.fastest.rates) for row in rows], 0.2, "the fastest peer", "#aaa"
        )
        axes.set_yticks(range(len(rows)), [row.work.title for row in rows])
        axes.axvline(1, color="black", linestyle=":")
        axes.set(title=title, xlabel="Share of the machine's limit", ylim=(len(rows) - 0.4, -0.6))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="lower left", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, metadata={"Date": None})
