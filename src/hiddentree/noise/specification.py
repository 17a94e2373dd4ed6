"""Parsing of the options ``noise`` and ``epsilon`` into the noise of each column."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names, make_index_lookup
from hiddentree.graph import FloatArray
from hiddentree.noise.channels import (
    BINARY_SYMMETRIC_CHANNEL,
    SYMMETRIC_CHANNEL,
    ColumnNoise,
    NoiseChannel,
    compute_retention_probability,
    compute_symmetric_noise_rate,
    randomized_response,
    validate_confusion_matrix,
)

# Each column's categories in order; None for a continuous column.
ColumnCategories = Sequence[Sequence[Any] | None]

_SYMMETRY_TOLERANCE = 1e-12  # A matrix this close to a symmetric channel is stored as a rate only.
_MAX_LISTED_CATEGORY_COUNT = 8


def parse_noise_options(
    noise: Any,
    epsilon: Any,
    column_names: Sequence[Hashable],
    column_categories: ColumnCategories,
    channel: NoiseChannel,
    covariate_indices: Collection[int] = (),
) -> ColumnNoise:
    """Validate the options ``noise`` and ``epsilon``, and return the noise of every column.

    Each option is None, one value for all columns, or a mapping or Series by column name. A value
    of ``noise`` is a noise rate or a confusion matrix. A column that neither option names has no
    noise. ``channel`` is that of the model family, and validates binary and continuous noise rates.
    One value for all columns does not apply at ``covariate_indices``.
    """
    noise_rates = np.zeros(len(column_names))
    if epsilon is None and isinstance(noise, float) and not noise:
        return ColumnNoise(noise_rates)
    confusion_matrices = {}
    variable_indices = [j for j in range(len(column_names)) if j not in covariate_indices]
    noise_by_column = _merge_noise_options(
        noise, epsilon, column_names, column_categories, variable_indices
    )
    for index, user_noise in noise_by_column.items():
        name = column_names[index]
        categories = column_categories[index]
        if isinstance(user_noise, Mapping):
            raise InputError(
                f"the noise of {name!r} must be a number, or a matrix as a list of rows",
                ErrorCode.INVALID_OPTION,
            )
        if isinstance(user_noise, list | tuple) or np.ndim(user_noise):
            categories = _require_categories(name, categories, "a noise matrix")
            noise_rates[index], matrix = _parse_confusion_matrix(name, user_noise, categories)
            symmetric_matrix = ColumnNoise(noise_rates).get_confusion_matrix(index, len(matrix))
            if not np.allclose(matrix, symmetric_matrix, rtol=0, atol=_SYMMETRY_TOLERANCE):
                confusion_matrices[index] = matrix
        elif categories is None or channel is BINARY_SYMMETRIC_CHANNEL:
            noise_rates[index] = channel.validate_noise(user_noise)
        else:
            noise_rates[index] = _validate_symmetric_noise_rate(name, user_noise, len(categories))
    return ColumnNoise(noise_rates, confusion_matrices)


def _merge_noise_options(
    noise: Any,
    epsilon: Any,
    column_names: Sequence[Hashable],
    column_categories: ColumnCategories,
    variable_indices: list[int],
) -> dict[int, Any]:
    """Return the values of ``noise`` by column index, with the noise rates that ``epsilon`` sets.

    One ``noise`` applies at ``variable_indices``, and one ``epsilon`` to those of them that are
    discrete, if any are. Raise `InputError` if a column has both, or if one nonzero ``noise`` would
    apply to both continuous and discrete columns, or if ``epsilon`` is invalid or applies to a
    continuous column.
    """
    noise_by_column = _map_to_column_indices(
        0.0 if noise is None else noise, column_names, "noise", variable_indices
    )
    discrete_indices = [j for j in variable_indices if column_categories[j] is not None]
    if (
        np.isscalar(noise)
        and noise
        and len(discrete_indices) < len(variable_indices)
        and any(len(column_categories[j] or ()) > 1 for j in discrete_indices)
    ):
        raise InputError(
            "one number cannot be the noise of both continuous and discrete columns: give noise by "
            "column, as a ratio of variances or as the probability of observing another category",
            ErrorCode.INVALID_OPTION,
        )
    if epsilon is None:
        return noise_by_column
    epsilon_by_column = _map_to_column_indices(
        epsilon, column_names, "epsilon", discrete_indices or variable_indices
    )
    for index, column_epsilon in epsilon_by_column.items():
        name = column_names[index]
        user_noise = noise_by_column.get(index, 0)
        if not (np.isscalar(user_noise) and user_noise == 0):
            raise InputError(
                f"column {name!r} has both noise and epsilon; omit one of them, or give them by "
                "column",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        categories = _require_categories(name, column_categories[index], "epsilon")
        # An empty column has no categories.
        noise_by_column[index] = randomized_response(column_epsilon, max(len(categories), 1))
    return noise_by_column


def _map_to_column_indices(
    option_value: Any,
    column_names: Sequence[Hashable],
    option_name: str,
    default_indices: list[int],
) -> dict[int, Any]:
    """Return ``option_value`` as a dict by column index.

    A mapping or Series is keyed by column name, and any other value applies at ``default_indices``.
    ``option_name`` is used in the error for an unknown column.
    """
    is_series = hasattr(option_value, "to_dict") and getattr(option_value, "ndim", None) == 1
    if isinstance(option_value, Mapping) or is_series:
        get_index = make_index_lookup(column_names, f"column in {option_name}")
        return {get_index(name): value for name, value in option_value.items()}
    return dict.fromkeys(default_indices, option_value)


def _require_categories(
    column_name: Hashable, categories: Sequence[Any] | None, option_label: str
) -> Sequence[Any]:
    """Return ``categories``, or raise `InputError` if they are None, as for a continuous column.

    ``option_label`` names the option that requires a discrete column.
    """
    if categories is None:
        raise InputError(
            f"{option_label} applies to discrete columns, but column {column_name!r} is "
            "continuous. Specify it only for the other columns or, if the column's numbers are "
            "categories, declare that in kinds and do not set model='gaussian'",
            ErrorCode.INVALID_OPTION,
        )
    return categories


def _validate_symmetric_noise_rate(
    column_name: Hashable, noise: object, category_count: int
) -> float:
    """Return ``noise`` as the rate of a symmetric channel, or 0 for a constant column.

    Raise `InputError` unless ``noise`` is a number in [0, 1) that is, for k = ``category_count``
    above 1, also below 1 - 1 / k. ``column_name`` is for the message.
    """
    if isinstance(noise, int | float) and compute_retention_probability(noise, category_count) <= 0:
        raise InputError(
            f"the noise of {column_name!r} is the probability of observing another of its "
            f"{category_count} categories, and must be at least 0 and below "
            f"{1 - 1 / category_count:.3g}; got {noise:g}",
            ErrorCode.INVALID_OPTION,
        )
    noise_rate = SYMMETRIC_CHANNEL.validate_noise(noise)
    return noise_rate if category_count > 1 else 0.0


def _parse_confusion_matrix(
    column_name: Hashable, user_matrix: Any, categories: Sequence[Any]
) -> tuple[float, FloatArray]:
    """Return the equivalent symmetric noise rate of ``user_matrix``, and the validated matrix.

    The rate assumes equally likely ``categories``. A labelled DataFrame may have them in any order.
    Raise `InputError`, naming ``column_name``, if its labels differ or the matrix is invalid.
    """
    # Of the types of a DataFrame's axes, only the default RangeIndex has a step.
    is_frame = hasattr(user_matrix, "columns")
    if is_frame and not all(hasattr(axis, "step") for axis in user_matrix.axes):
        user_matrix = user_matrix.rename(index=str, columns=str)
        labels = list(map(str, categories))
        if any(sorted(axis) != sorted(labels) for axis in user_matrix.axes):
            raise InputError(
                f"the rows and columns of the noise matrix of {column_name!r} must be labelled "
                f"with its categories, {format_names(categories, _MAX_LISTED_CATEGORY_COUNT)}",
                ErrorCode.INVALID_OPTION,
            )
        user_matrix = user_matrix.loc[labels, labels]
    category_count = len(categories)
    matrix = validate_confusion_matrix(column_name, user_matrix, category_count)
    if np.array_equal(matrix, np.eye(category_count)):
        return 0.0, matrix
    uniform_probabilities = np.full(category_count, 1 / category_count)
    return compute_symmetric_noise_rate(matrix, uniform_probabilities), matrix
