"""Events, such as spikes, binned into equal time steps and stored sparsely."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from hiddentree.data.time_index.steps import MAX_VALUE_COUNT
from hiddentree.diagnostics import ErrorCode
from hiddentree.directed.series_input import MAX_PROCESS_COUNT
from hiddentree.directed.statistics.lagged_design import LaggedDesign
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray

MAX_STEP_COUNT = 10**10
# Limits on the cost of a dense series, which is searched for seasonality.
_MAX_DENSE_STEP_COUNT = 100_000
_MAX_DENSE_VALUE_COUNT = 5_000_000
# The length of a block of constant rate, in multiples of the lags. Empirical: shorter blocks remove
# shared cycles of shorter period, and more of the true effects.
_RATE_BLOCK_LAG_MULTIPLE = 16
_BIN_EDGE_TOLERANCE = 1e-7  # In steps: a time on a boundary starts its step despite rounding.


@dataclass(frozen=True, eq=False)
class BinnedEvents:
    """The events of several units, such as neurons, in ``trial_length`` time steps.

    Attributes
    ----------
    unit_indices, step_indices
        For each event, the index of its unit in ``names``, and of its time step.
    """

    names: tuple[Hashable, ...]
    unit_indices: IndexArray
    step_indices: IndexArray
    trial_length: int

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, bin_width: float) -> Self:
        """Assign the events of ``frame`` to time steps of length ``bin_width``.

        ``frame`` has a column "time" and a column that names the unit. If the times are dates,
        ``bin_width`` is in seconds. Rows with a missing value are dropped. Raise `InputError` for
        other columns, invalid times, or a number of steps or units outside the limits.
        """
        time_columns = [name for name in frame if str(name).strip().lower() == "time"]
        if len(time_columns) != 1 or frame.shape[1] != 2:
            raise InputError(
                "with bin, the table must have a column 'time' and one that names the unit, but "
                f"it has {format_names(frame.columns)}. Choose the two with the option columns",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        frame = frame.dropna()
        times = frame[time_columns[0]]
        units = frame.drop(columns=time_columns).iloc[:, 0]
        if times.dtype.kind in "Mm":
            times = (times - times.min()).dt.total_seconds()
        if times.dtype.kind not in "iuf" or not len(times) or not np.isfinite(times).all():
            raise InputError(
                "the column 'time' must hold finite numbers or dates", ErrorCode.INVALID_DATA
            )
        bin_indices = np.floor(times.to_numpy(np.float64) / bin_width + _BIN_EDGE_TOLERANCE)
        step_count = int(np.ptp(bin_indices)) + 1
        require_count("the number of steps", step_count, 1, MAX_STEP_COUNT)
        unit_indices, names = pd.factorize(units.astype(object), sort=True)
        require_count("the number of units", len(names), 2, MAX_PROCESS_COUNT)
        step_indices = (bin_indices - bin_indices.min()).astype(np.int64)
        return cls(tuple(names.tolist()), unit_indices, step_indices, step_count)

    @property
    def is_within_dense_limits(self) -> bool:
        """Whether the dense series of counts is small enough to be searched for seasonality."""
        return (
            self.trial_length <= _MAX_DENSE_STEP_COUNT
            and self.trial_length * len(self.names) <= _MAX_DENSE_VALUE_COUNT
        )

    def to_time_series(self) -> TimeSeries:
        """Return the count of each unit's events at every step.

        Raise `InputError` if that is more than `MAX_VALUE_COUNT` values.
        """
        value_count = len(self.names) * self.trial_length
        description = "the number of units times steps, for a tree or a season,"
        require_count(description, value_count, 1, MAX_VALUE_COUNT)
        flat_indices = self.unit_indices * self.trial_length + self.step_indices
        counts = np.bincount(flat_indices, minlength=value_count).reshape(len(self.names), -1)
        return TimeSeries(self.names, counts.astype(float), np.arange(self.trial_length))

    def draw_bootstrap_sample(self, block_count: int, rng: np.random.Generator) -> Self:
        """Return a block bootstrap sample, from ``block_count`` non-overlapping blocks of steps."""
        block_length = -(-self.trial_length // block_count)
        block_indices, offsets = np.divmod(self.step_indices, block_length)
        sampled_blocks = rng.integers(block_count, size=block_count)
        events_by_block = [np.flatnonzero(block_indices == block) for block in sampled_blocks]
        steps_by_block = [
            offsets[events] + position * block_length
            for position, events in enumerate(events_by_block)
        ]
        return replace(
            self,
            unit_indices=self.unit_indices[np.concatenate(events_by_block)],
            step_indices=np.concatenate(steps_by_block),
            trial_length=block_length * block_count,
        )

    def build_lagged_design(
        self, max_lag: int, allowed_edge_mask: BoolArray, subtract_block_rates: bool
    ) -> LaggedDesign:
        """Return the moments and variance inflations of regressions on lags up to ``max_lag``.

        Both are computed from the events' coincidences at each lag, without storing empty steps.
        ``allowed_edge_mask`` is indexed [source, target].

        If ``subtract_block_rates``, the counts are centred on their rates in long blocks, so that a
        shared trend or periodicity creates no edge.
        """
        unit_count = len(self.names)
        step_count = self.trial_length
        occupied_steps, counts = self._count_events_by_block(block_length=1)
        rates = counts.sum(axis=0) / step_count
        variances = np.maximum(counts.power(2).sum(axis=0) / step_count - rates**2, 1e-300)
        variance_products = np.outer(variances, variances)
        lags = range(max_lag + 1)

        def compute_mean_products(values: sparse.csr_array, lag: int) -> FloatArray:
            """Return the mean over all steps t of ``values[t, i] * values[t - lag, j]``.

            ``values`` stores a row for each of ``occupied_steps``, and is zero at other steps.
            """
            earlier_rows = np.searchsorted(occupied_steps, occupied_steps - lag)
            rows = np.flatnonzero(occupied_steps[earlier_rows] == occupied_steps - lag)
            return np.asarray((values[rows].T @ values[earlier_rows[rows]]).toarray() / step_count)

        block_length = _RATE_BLOCK_LAG_MULTIPLE * (max_lag + 1)
        if subtract_block_rates:
            same_block_products, adjacent_block_products = self._compute_block_rate_products(
                block_length
            )
        else:
            same_block_products = adjacent_block_products = np.outer(rates, rates)
        correlations = []
        for lag in lags:
            # The fraction lag / block_length of the pairs of steps straddles two blocks.
            boundary_term = lag / block_length * (adjacent_block_products - same_block_products)
            covariances = compute_mean_products(counts, lag) - same_block_products - boundary_term
            correlations.append(covariances / np.sqrt(variance_products))
        toeplitz_blocks = [
            [correlations[b - a] if b >= a else correlations[a - b].T for b in lags] for a in lags
        ]

        # A squared deviation is the squared rate plus this excess, which is zero without an event.
        excess_squares = counts.power(2) - 2 * counts @ sparse.diags_array(rates)
        mean_excess = variances - rates**2
        excess_products = np.array([compute_mean_products(excess_squares, lag) for lag in lags])
        square_covariances = excess_products - np.outer(mean_excess, mean_excess)
        inflation = np.maximum(1 + square_covariances / variance_products, 1)
        units = np.arange(unit_count)
        inflation[1:, units, units] = 1  # A unit's own lags get no inflation.
        return LaggedDesign(
            moments=LaggedMoments(np.block(toeplitz_blocks), step_count, max_lag),
            variance_inflation=inflation,
            allowed_edge_mask=allowed_edge_mask,
        )

    def _count_events_by_block(self, block_length: int) -> tuple[IndexArray, sparse.csr_array]:
        """Return the indices of the blocks that have events, and their counts by block and unit.

        A block is ``block_length`` consecutive steps.
        """
        occupied_blocks, rows = np.unique(self.step_indices // block_length, return_inverse=True)
        shape = len(occupied_blocks), len(self.names)
        counts = sparse.csr_array((np.ones(len(rows)), (rows, self.unit_indices)), shape)
        return occupied_blocks, counts

    def _compute_block_rate_products(self, block_length: int) -> tuple[FloatArray, FloatArray]:
        """Return the mean products of the units' rates in one block, and in consecutive blocks.

        A block is ``block_length`` consecutive steps. Both results have the shape (units, units),
        and the second is indexed [unit in the later block, unit in the earlier block].
        """
        occupied_blocks, counts = self._count_events_by_block(block_length)
        later_rows = np.flatnonzero(np.diff(occupied_blocks) == 1) + 1
        same_block_products = counts.T @ counts
        adjacent_block_products = counts[later_rows].T @ counts[later_rows - 1]
        divisor = block_length * self.trial_length
        return same_block_products.toarray() / divisor, adjacent_block_products.toarray() / divisor
