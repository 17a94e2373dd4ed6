"""The groups' graphs, or their trees given covariates or factors, on one scale."""

from dataclasses import replace

import numpy as np

from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.options import FitOptions
from hiddentree.result import Result
from hiddentree.statistics.features.encoding import encode_latent_column
from hiddentree.statistics.features.table import EncodedColumn, FeatureTable
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.undirected.comparison.group_fits import (
    GroupFits,
    fix_column_kinds,
    prefix_group_errors,
)
from hiddentree.undirected.comparison.grouped_table import GroupedRows
from hiddentree.undirected.comparison.residual_scores import ResidualComparison
from hiddentree.undirected.graphs.feature_source import FeatureSource
from hiddentree.undirected.graphs.fit import record_graph_fit
from hiddentree.undirected.graphs.search import GraphSearch, search_graph
from hiddentree.undirected.graphs.strengths import compute_edge_strengths
from hiddentree.undirected.graphs.validation import validate_graph_options
from hiddentree.undirected.intervals.correlations import standardize_values

_MIN_CONTRAST_ROW_COUNT = 5  # The usual minimum for the expected count of a cell (Cochran 1954).


def fit_group_graphs(rows: GroupedRows, options: FitOptions, run_fit_check: bool) -> GroupFits:
    """Fit the graphical model of ``options`` to each group of ``rows``."""
    validate_graph_options(options)
    source = FeatureSource.from_table(*rows.select_all_rows(options))
    if options.model in ("auto", "mixed"):
        noise = source.dataset.noise
        noise = noise._replace(noise_rates=noise.noise_rates + source.noise_rates)
        options = replace(fix_column_kinds(options, source.dataset, noise), model=options.model)
    row_masks = [rows.group_indices == index for index in range(len(rows.labels))]
    tables = [rows.select_rows(row_mask, options) for row_mask in row_masks]
    searches = []
    for label, table in zip(rows.labels, tables, strict=True):
        with prefix_group_errors(label):
            searches.append(search_graph(*table))
    searches = _repeat_on_common_scale(searches)
    edges = np.unique(np.vstack([search.estimate.edges for search in searches]), axis=0)
    strengths, signed_mask = _estimate_comparable_strengths(searches, edges)
    comparison = ResidualComparison(
        _encode_comparable_features(source, searches, row_masks), searches[0].settings
    )
    return GroupFits(
        names=source.names,
        results=[
            Result(record_graph_fit(search, *table, run_fit_check, with_intervals=True))
            for search, table in zip(searches, tables, strict=True)
        ],
        design=source.dataset.design,
        group_designs=[search.features.design for search in searches],
        edges=edges,
        strengths=strengths,
        scales=np.where(signed_mask, "correlation", "association").tolist(),
        column_pairs=comparison.column_pairs,
        iter_scores=lambda sum_weights, weights: comparison.iter_scores(
            sum_weights, weights, row_masks
        ),
        test_description=_describe_tests(searches[0]),
        notes=[],
    )


def _repeat_on_common_scale(searches: list[GraphSearch]) -> list[GraphSearch]:
    """Return ``searches``, repeated as needed on the scale, latent or observed, of most rows."""
    sizes = [search.moments.sample_size for search in searches]
    is_latent = bool(np.average([search.is_latent for search in searches], weights=sizes) >= 0.5)
    return [
        search
        if search.is_latent == is_latent
        else GraphSearch.from_scale(search.source, search.settings, is_latent)
        for search in searches
    ]


def _estimate_comparable_strengths(
    searches: list[GraphSearch], edges: IndexArray
) -> tuple[FloatArray, BoolArray]:
    """Return the strengths of ``edges``, of shape (``searches``, edges), and which are signed.

    An edge that a group lacks gets its strength in a fit of all ``edges`` to that group. One that
    is a correlation in any group's own fit gets every group's correlation.
    """
    strengths, trends = np.empty((2, len(searches), len(edges)))
    signed_mask = np.zeros(len(edges), bool)
    for index, search in enumerate(searches):
        is_partial = search.settings.structure == "graph"
        estimate = search.estimate
        strengths[index], trends[index], _ = compute_edge_strengths(
            estimate.replace_edges(edges), edges, is_partial
        )
        own_mask = get_edge_membership_mask(edges, estimate.edges)
        own = compute_edge_strengths(estimate, edges[own_mask], is_partial)
        strengths[index, own_mask], trends[index, own_mask] = own.strengths, own.trends
        signed_mask[own_mask] |= own.signed_mask
    return np.where(signed_mask, trends, abs(strengths)), signed_mask


def _encode_comparable_features(
    source: FeatureSource, searches: list[GraphSearch], row_masks: list[BoolArray]
) -> list[FeatureTable]:
    """Return each group's features, with one definition per variable for all groups.

    Contrasts of categories are those of ``source``, which has all rows. Any other variable is
    scored within each group, whose rows are in ``row_masks``. Covariates keep their features.
    """
    is_latent = searches[0].is_latent
    min_sample_size = min(search.moments.sample_size for search in searches)
    group_columns = [list(search.features.encoded_columns) for search in searches]
    pooled_columns = source.build_features(is_latent).encoded_columns
    for position, pooled in enumerate(pooled_columns[: len(source.names)]):
        if pooled.code_features is None:
            continue  # With model="gaussian", a variable has one feature.
        has_contrasts = pooled.features.category_features is not None
        if has_contrasts and not (is_latent and pooled.is_ordered):
            contrasts = _drop_sparse_contrasts(pooled, min_sample_size)
            columns = [
                _select_contrast_rows(contrasts, row_mask, search.features.design)
                for row_mask, search in zip(row_masks, searches, strict=True)
            ]
        else:
            if not has_contrasts and all(
                len(columns[position].scales) == 1 for columns in group_columns
            ):
                continue
            count = max(len(columns[position].scales) for columns in group_columns)
            columns = [_score_column(search.source, position, count) for search in searches]
            if has_contrasts or any(len(column.scales) != count for column in columns):
                columns = [_score_column(search.source, position, 1) for search in searches]
        for encoded_columns, column in zip(group_columns, columns, strict=True):
            encoded_columns[position] = column
    return [
        replace(search.features, encoded_columns=columns)
        for search, columns in zip(searches, group_columns, strict=True)
    ]


def _drop_sparse_contrasts(column: EncodedColumn, sample_size: float) -> EncodedColumn:
    """Return ``column`` without the later contrasts that are too rare for ``sample_size`` rows.

    The rows that carry a contrast's variance number about the sample size over its kurtosis.
    """
    assert column.code_features is not None
    counts = np.bincount(column.values, minlength=column.code_features.shape[1])
    proportions = counts / len(column.values)
    kurtosis = np.nan_to_num(column.code_features / column.scales[:, None]) ** 4 @ proportions
    retained_mask = kurtosis * _MIN_CONTRAST_ROW_COUNT <= sample_size
    retained_mask[0] = True
    return column._replace(
        code_features=column.code_features[retained_mask], scales=column.scales[retained_mask]
    )


def _select_contrast_rows(
    column: EncodedColumn, row_mask: BoolArray, design: SamplingDesign
) -> EncodedColumn:
    """Return ``column`` in the rows of ``row_mask``, standardized under their ``design``."""
    assert column.code_features is not None
    codes = column.values[row_mask]
    row_weights = None if design.weights is None else design.weights.values
    code_weights = np.bincount(codes, row_weights, column.code_features.shape[1]).astype(np.float64)
    code_features = standardize_values(column.code_features, code_weights) * column.scales[:, None]
    code_features[np.isnan(column.code_features)] = np.nan
    return column._replace(values=codes, code_features=code_features)


def _score_column(source: FeatureSource, position: int, feature_count: int) -> EncodedColumn:
    """Return the ordered variable of ``source`` at ``position`` as a thresholded normal one."""
    assert isinstance(source.dataset, MixedDataset) and isinstance(
        source.statistics, MixedStatistics
    )
    index = source.variable_indices[position]
    attenuation = float(source.statistics.marginal_moments.hermite_coefficients[index, 0])
    return encode_latent_column(
        source.dataset, index, attenuation or 1, source.noise_rates[index], feature_count
    )


def _describe_tests(search: GraphSearch) -> str:
    """Return the sentences on what is compared, for groups with the settings of ``search``."""
    settings = search.settings
    conditions = [
        condition
        for condition, applies in (
            ("all other columns", settings.structure == "graph"),
            ("the covariates", settings.covariate_count),
            ("the factors", settings.factor_count),
        )
        if applies
    ]
    text = f"The tests compare each pair's correlation given {', and '.join(conditions)}."
    if not search.is_latent or not search.moments.ordered_mask.all():
        text += " Those of categories also depend on the categories' proportions in each group."
    return text
