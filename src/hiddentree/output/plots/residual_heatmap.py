"""The heatmap of what a model leaves unexplained, as the cells of an HTML table."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from hiddentree.fit_record import FitRecord
from hiddentree.output.plots.loadings import get_cell_colors

# The residual of the darkest color: a large effect (Cohen 1988). The scale is fixed, so that the
# sampling error of a good fit stays pale.
_MAX_COLORED_RESIDUAL = 0.5


class HeatmapCell(NamedTuple):
    """A residual as ``text``, with its ``background`` and its text's ``color``."""

    text: str
    background: str
    color: str


class HeatmapRow(NamedTuple):
    """The ``cells`` of the column ``name``."""

    name: Hashable
    cells: list[HeatmapCell]


class ResidualHeatmap(NamedTuple):
    """The variables of ``residuals.html``. ``omitted_count`` columns are not among ``rows``."""

    rows: list[HeatmapRow]
    omitted_count: int
    model_name: str
    is_rejected: bool
    is_in_nats: bool


def build_residual_heatmap(fit_record: FitRecord) -> ResidualHeatmap | None:
    """Return the heatmap of the fit check of ``fit_record``, or None if it has no pair to show.

    The columns are sorted by the residuals' leading eigenvector, so a common cause is a block.
    """
    fit_check = fit_record.fit_check
    if fit_check is None or fit_check.residuals is None or fit_check.detectable_residual == np.inf:
        return None
    names = fit_check.residuals.names
    matrix = fit_check.residuals.to_array()
    eigenvector = np.linalg.eigh(np.nan_to_num(matrix)).eigenvectors[:, -1]
    order = np.argsort(-eigenvector * np.sign(eigenvector[abs(eigenvector).argmax()]))
    return ResidualHeatmap(
        rows=[HeatmapRow(names[u], list(map(_build_cell, matrix[u, order]))) for u in order],
        omitted_count=fit_record.graph.observed_count - len(names),
        model_name=fit_record.model_name,
        is_rejected=not fit_check.passed,
        is_in_nats=fit_check.worst[0].scale == "nats",
    )


def _build_cell(residual: float) -> HeatmapCell:
    """Return the cell of ``residual``, which is empty if that is NaN."""
    text = "" if np.isnan(residual) else f"{residual:z.2f}"
    return HeatmapCell(text, *get_cell_colors(residual / _MAX_COLORED_RESIDUAL))
