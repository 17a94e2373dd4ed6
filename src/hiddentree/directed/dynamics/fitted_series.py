"""A preprocessed series in the order of its raw processes, with the unit of each."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hiddentree.directed.preprocessing.pipeline import preprocess_series
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import FloatArray


@dataclass(frozen=True, eq=False)
class FittedSeries:
    """A ``raw`` series, the ``preprocessed`` one, and the arguments of that preprocessing."""

    raw: TimeSeries
    preprocessed: TimeSeries
    covariate_names: Sequence[Hashable]
    season: str | tuple[float, ...]
    max_lag: int
    level: float

    @classmethod
    def from_raw_series(
        cls,
        raw: TimeSeries,
        covariate_names: Sequence[Hashable],
        season: str | tuple[float, ...],
        max_lag: int,
        level: float,
    ) -> Self:
        """Apply `preprocess_series` to ``raw``."""
        preprocessed = preprocess_series(raw, covariate_names, season, max_lag, level).time_series
        return cls(raw, preprocessed, covariate_names, season, max_lag, level)

    @cached_property
    def aligned(self) -> TimeSeries:
        """The preprocessed values in the order of ``raw``, with NaN for an excluded process."""
        values = np.full_like(self.raw.values, np.nan)
        values[list(map(self.raw.names.index, self.preprocessed.names))] = self.preprocessed.values
        return replace(self.preprocessed, names=self.raw.names, values=values)

    @cached_property
    def scales(self) -> FloatArray:
        """The raw value of one unit of each process of `aligned`; NaN if it was excluded."""
        scale_by_name = {n: self.preprocessed.scale_by_name[n] for n in self.preprocessed.names}
        return np.array([scale_by_name.get(name, np.nan) for name in self.raw.names])

    @property
    def is_only_centred(self) -> bool:
        """Whether a single mean is all that the preprocessing subtracted from each process."""
        has_fixed_effects = self.preprocessed.residual_dof_fraction < 1
        return self.season == "none" and not self.covariate_names and not has_fixed_effects

    @cached_property
    def means(self) -> FloatArray:
        """The mean of each raw process, at the steps that preprocessing did not mask."""
        observed_mask = np.isfinite(self.aligned.values)
        sums = self.raw.values.sum(axis=1, where=observed_mask)
        return np.asarray(sums / np.maximum(observed_mask.sum(axis=1), 1))
