"""The features of each kind of column, corrected for its noise channel."""

from dataclasses import replace

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.models.disclosure import is_coding_scheme
from hiddentree.models.graph.columns import ColumnFeatures, NormalMarginal
from hiddentree.models.graph.contrasts import build_contrasts
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.noise.channels import deconvolve_probabilities
from hiddentree.statistics.features.table import EncodedColumn
from hiddentree.statistics.mixed.columns import MISSING_CODE
from hiddentree.statistics.mixed.dataset import MixedDataset

_ROUNDING_TOLERANCE = 1e-13  # A standard deviation below this fraction of the mean is rounding.
_MIN_ROWS_PER_COVARIATE_VALUE = 10  # With as many, each value of a covariate gets its own mean.


def encode_raw_column(
    values: FloatArray, row_weights: FloatArray | None, noise_rate: float
) -> EncodedColumn:
    """Return a normal column whose feature is its standardized ``values``, which are overwritten.

    ``noise_rate`` is the ratio of the variance of its noise to that of its signal.
    """
    observed_mask = ~np.isnan(values)
    observed_values = values[observed_mask]
    mean = variance = 0.0
    if len(observed_values):
        weights = None if row_weights is None else row_weights[observed_mask]
        mean = float(np.average(observed_values, weights=weights))
        variance = float(np.average((observed_values - mean) ** 2, weights=weights))
    standard_deviation = variance**0.5 if variance > _ROUNDING_TOLERANCE**2 * mean**2 else 0.0
    scale = (1 + noise_rate) ** 0.5
    values -= mean
    values *= scale / standard_deviation if standard_deviation else 0
    features = ColumnFeatures(NormalMarginal(mean, standard_deviation), 1, None)
    return EncodedColumn(features, values, None, np.array([scale]), is_ordered=True)


def encode_latent_column(
    dataset: MixedDataset, index: int, attenuation: float, noise_rate: float, feature_count: int
) -> EncodedColumn:
    """Return the ordered column of ``dataset`` at ``index``, as a thresholded normal variable.

    Its normal score has the correlation ``attenuation`` with that variable, to which noise of the
    relative variance ``noise_rate`` was added. After the score come contrasts, up to
    ``feature_count`` features in all.
    """
    scores, probabilities, _ = dataset.get_code_properties(index)
    scale = (1 + noise_rate) ** 0.5 / attenuation
    code_features = scale * scores[None]
    if feature_count > 1:
        contrasts = build_contrasts(probabilities, True, feature_count)
        code_features = np.vstack([code_features, contrasts[1:]])
    scales = np.ones(len(code_features))
    scales[0] = scale
    return EncodedColumn(
        features=ColumnFeatures(dataset.build_marginal(index), len(scales), None),
        values=dataset.code_matrix.codes[index],
        code_features=_append_missing_code(code_features),
        scales=scales,
        is_ordered=True,
        latent_attenuation=attenuation,
    )


def encode_continuous_covariate(
    dataset: MixedDataset, index: int, noise_rate: float, feature_count: int
) -> EncodedColumn:
    """Return the covariate of ``dataset`` at ``index``, with ties as they were observed.

    It has ``feature_count`` features, unless its values repeat so often that they may number sites
    or batches. Then each gets its own mean and, if they may be saved, is a category of the model.
    """
    encoding = dataset.column_encodings[index]
    values = encoding.distinct_values
    max_value_count = dataset.effective_sample_size / _MIN_ROWS_PER_COVARIATE_VALUE
    if not noise_rate and len(values) == encoding.code_count <= max_value_count:
        if is_coding_scheme(values, lambda: encoding.value_weights):
            column = encode_observed_column(dataset, index, max_feature_count=None)
            _, probabilities, _ = dataset.get_code_properties(index)
            categories = [int(value) if value.is_integer() else value for value in values.tolist()]
            marginal = MarginalDistribution("ordinal", probabilities, categories)
            return column._replace(features=replace(column.features, marginal=marginal))
        feature_count = encoding.code_count
    column = encode_latent_column(dataset, index, 1, noise_rate, feature_count)
    return column._replace(latent_attenuation=0.0)


def encode_observed_column(
    dataset: MixedDataset, index: int, max_feature_count: int | None
) -> EncodedColumn:
    """Return the discrete column of ``dataset`` at ``index``, as contrasts of its categories.

    Under a confusion matrix M, the observed features are M⁻¹ times the contrasts, whose expectation
    given the clean category is the contrasts themselves (Natarajan et al. 2013).
    """
    _, probabilities, _ = dataset.get_code_properties(index)
    is_ordered = dataset.column_encodings[index].kind != "nominal"
    if dataset.noise.noise_rates[index]:
        confusion_matrix = dataset.noise.get_confusion_matrix(index, len(probabilities))
        clean_probabilities = deconvolve_probabilities(probabilities, confusion_matrix)
        contrasts = build_contrasts(clean_probabilities, is_ordered, max_feature_count)
        code_features = np.linalg.solve(confusion_matrix, contrasts.T).T
        code_features -= (code_features @ probabilities)[:, None]
        scales = np.sqrt(np.maximum(code_features**2 @ probabilities, 1))
    else:
        code_features = contrasts = build_contrasts(probabilities, is_ordered, max_feature_count)
        scales = np.ones(len(contrasts))
    return EncodedColumn(
        features=ColumnFeatures(dataset.build_marginal(index), len(contrasts), contrasts),
        values=dataset.code_matrix.codes[index],
        code_features=_append_missing_code(code_features),
        scales=scales,
        is_ordered=is_ordered,
    )


def _append_missing_code(code_features: FloatArray) -> FloatArray:
    """Pad ``code_features``, of shape (features, codes), with NaN up to `MISSING_CODE`."""
    padded_features = np.full((len(code_features), MISSING_CODE + 1), np.nan)
    padded_features[:, : code_features.shape[1]] = code_features
    return padded_features
