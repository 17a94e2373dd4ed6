"""The chart of a study plan: the probability of success against the number of rows."""

import textwrap

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hiddentree.output.plots.axes import LEGEND_FONT_SIZE, create_panels
from hiddentree.output.plots.rendering import GRAY, TEXT_COLOR
from hiddentree.output.plots.styles import GROUP_COLORS

_MESSAGE_WIDTH = 64  # In characters.
_SIZE_FORMAT = "{x:,.0f}"
_MAX_SIZE_INTERVAL_COUNT = 5  # Between ticks, whose labels can have 11 characters.


def plot_study_plan(summary: pd.DataFrame, curve: pd.DataFrame) -> Figure:
    """Plot the ``success_rate`` in ``curve`` against ``n``, with the planned size and its target.

    ``summary`` is one row of ``row_count``, ``cluster_count``, ``delta`` and ``not_planned``.
    If ``curve`` is empty, the figure shows only the reason in ``not_planned``.
    """
    (plan,) = summary.to_dict("records")
    figure, ((axes,),) = create_panels(1, 1)
    if curve.empty:
        message = textwrap.fill(f"No study was planned: {plan['not_planned']}.", _MESSAGE_WIDTH)
        axes.text(0.5, 0.5, message, ha="center", va="center", color=TEXT_COLOR, parse_math=False)
        axes.set_axis_off()
        figure.set_figheight(1.2)
        return figure
    size_label = f"planned: {plan['row_count']:,} rows"
    if pd.notna(plan["cluster_count"]):
        size_label += f"\nin {plan['cluster_count']:,} clusters"
    axes.axvline(plan["row_count"], color=TEXT_COLOR, ls="--", linewidth=1, label=size_label)
    target_rate = 1 - plan["delta"]
    axes.axhline(target_rate, color=GRAY, ls=":", label=f"target: {100 * target_rate:g}%")
    sns.lineplot(curve, x="n", y="success_rate", color=GROUP_COLORS[0], marker="o", ax=axes)
    axes.set(xlabel="rows n", ylabel="probability of success", xlim=0, ylim=(-0.03, 1.03))
    axes.locator_params(axis="x", nbins=_MAX_SIZE_INTERVAL_COUNT, integer=True)
    axes.xaxis.set_major_formatter(_SIZE_FORMAT)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize=LEGEND_FONT_SIZE, loc="lower right")
    return figure
