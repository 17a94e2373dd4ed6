"""Pearl's belief propagation: likelihoods, posteriors, and the expected counts that EM needs.

Rows are processed in small batches. A node's beliefs have the shape (states, rows), so that
passing a message is one matrix product. In the loops, ``row`` indexes the rows of a batch.
"""

from typing import NamedTuple

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized
from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree._native.lanes import compute_dot_product
from hiddentree.graph import FloatArray
from hiddentree.models.categories import CodeArray
from hiddentree.models.network import FlatBayesianNetwork, RealArray

_BATCH_ROW_COUNT = 128
# A matrix product with a dimension this small is faster as a loop than through BLAS.
_MAX_NON_BLAS_DIMENSION = 4
# Logarithms are slow, so the normalizers of this many nodes are multiplied before taking one.
_NODES_PER_LOGARITHM = 8


class SumProductResult(NamedTuple):
    """The output of `run_sum_product`. An array that was not requested is empty.

    Attributes
    ----------
    log_likelihood : ndarray of shape (row_count,)
        The log-probability of each row's non-missing values.
    beliefs : ndarray of shape (total_state_count, row_count)
        Each state's posterior or, with no downward pass, the rescaled likelihood of its subtree.
    expected_counts : ndarray
        The weighted sum of the posteriors of each table entry, in the layout of the tables.
    """

    log_likelihood: FloatArray
    beliefs: RealArray
    expected_counts: RealArray


def run_sum_product(
    network: FlatBayesianNetwork,
    tables: RealArray,
    codes: CodeArray,
    *,
    keep_beliefs: bool = False,
    with_downward_pass: bool = False,
    weights: FloatArray | None = None,
) -> SumProductResult:
    """Compute each row's log-likelihood under ``network``, and optionally beliefs and counts.

    Parameters
    ----------
    tables : ndarray
        The flat conditional tables. Their floating-point type is that of the computation.
    codes : ndarray of shape (column_count, row_count)
        The observed categories; -1 where missing.
    keep_beliefs : bool
        Whether to return the beliefs.
    with_downward_pass : bool
        Whether to run the downward pass, which turns the beliefs into posteriors.
    weights : ndarray of shape (row_count,), optional
        The rows' weights. If given, run the downward pass, and return the expected counts.
    """
    row_count = codes.shape[1]
    needs_counts = weights is not None
    log_likelihood = np.zeros(row_count)
    beliefs = np.empty((network.state_offsets[-1], row_count if keep_beliefs else 0), tables.dtype)
    expected_counts = np.zeros(len(tables) if needs_counts else 0, tables.dtype)
    _propagate_beliefs(
        network,
        tables,
        np.require(codes, np.int16, ["C", "W"]),
        np.ones(row_count) if weights is None else np.array(weights, np.float64),
        with_downward_pass or needs_counts,
        log_likelihood,
        beliefs,
        expected_counts,
    )
    if needs_counts:
        expected_counts *= tables
    return SumProductResult(log_likelihood, beliefs, expected_counts)


@compile_kernel_above(codes=250_000, tables=100_000)
def _propagate_beliefs(
    network: FlatBayesianNetwork,
    tables: RealArray,
    codes: CodeArray,
    weights: FloatArray,
    with_downward_pass: bool,
    log_likelihood: FloatArray,
    output_beliefs: RealArray,
    count_ratios: RealArray,
) -> None:
    """Run sum-product, and fill ``log_likelihood``, ``output_beliefs`` and ``count_ratios``.

    ``output_beliefs`` and ``count_ratios`` are skipped if empty. ``count_ratios`` are expected
    counts divided by ``tables``. ``log_likelihood`` and ``count_ratios`` must be 0 on entry. The
    other arguments are as in `run_sum_product`.
    """
    node_count = len(network.parent_indices)
    # The last state is that of the roots' common virtual parent.
    beliefs = np.empty((network.state_offsets[-1] + 1, _BATCH_ROW_COUNT), tables.dtype)
    messages = np.empty((network.message_offsets[-1], _BATCH_ROW_COUNT), tables.dtype)
    scratch = np.empty_like(beliefs)
    normalizer_products = np.ones(_BATCH_ROW_COUNT)
    for start in range(0, len(weights), _BATCH_ROW_COUNT):
        row_count = min(_BATCH_ROW_COUNT, len(weights) - start)
        batch_log_likelihood = log_likelihood[start:]
        batch_weights = weights[start:]
        _fill_array(beliefs.ravel(), 1)
        for order_index in range(node_count - 1, -1, -1):
            node = network.topological_order[order_index]
            table, belief, parent_belief, message = _get_node_views(
                network, node, tables, beliefs, messages
            )
            column_index = network.column_indices[node]
            if column_index >= 0:
                _apply_evidence(codes[column_index, start : start + row_count], belief)
            _multiply_matrices(table, belief, message)
            _absorb_message(message, parent_belief, scratch[0], normalizer_products)
            if order_index % _NODES_PER_LOGARITHM == 0:
                for row in iterate_vectorized(row_count):
                    batch_log_likelihood[row] += np.log(normalizer_products[row])
                    normalizer_products[row] = 1
        _fill_array(beliefs[-1], 0)
        for row in iterate_vectorized(row_count):
            beliefs[-1, row] = batch_weights[row]
        if with_downward_pass:
            for node in network.topological_order:
                table, belief, parent_belief, message = _get_node_views(
                    network, node, tables, beliefs, messages
                )
                _convert_message_to_cavity_belief(parent_belief, message)
                if len(count_ratios):
                    table_start = network.table_offsets[node]
                    table_stop = network.table_offsets[node + 1]
                    _accumulate_count_ratios(message, belief, count_ratios[table_start:table_stop])
                _multiply_matrices(table.T, message, scratch[: len(belief)])
                _scale_belief(belief, scratch)
        if output_beliefs.shape[1] > 0:
            for state in range(len(output_beliefs)):
                state_output = output_beliefs[state, start:]
                for row in iterate_vectorized(row_count):
                    state_output[row] = beliefs[state, row]


@compile_subroutine
def _get_node_views(
    network: FlatBayesianNetwork,
    node: int,
    tables: RealArray,
    beliefs: RealArray,
    messages: RealArray,
) -> tuple[RealArray, RealArray, RealArray, RealArray]:
    """Return views of ``node``'s table, its belief, its parent's belief and its upward message."""
    belief = beliefs[network.state_offsets[node] : network.state_offsets[node + 1]]
    message = messages[network.message_offsets[node] : network.message_offsets[node + 1]]
    flat_table = tables[network.table_offsets[node] : network.table_offsets[node + 1]]
    parent_start = network.state_offsets[network.parent_indices[node]]
    parent_belief = beliefs[parent_start : parent_start + len(message)]
    return flat_table.reshape(len(message), len(belief)), belief, parent_belief, message


@compile_subroutine
def _fill_array(array: RealArray, value: int) -> None:
    """Set every element of the one-dimensional ``array`` to ``value``."""
    for index in iterate_vectorized(len(array)):
        array[index] = value


@compile_subroutine
def _apply_evidence(codes: CodeArray, belief: RealArray) -> None:
    """Set ``belief`` to 0 for the states that differ from each row's non-missing code."""
    for state in range(len(belief)):
        state_belief = belief[state]
        state_code = np.int16(state)
        for row in iterate_vectorized(len(codes)):
            state_belief[row] *= (codes[row] == state_code) | (codes[row] < 0)


@compile_subroutine
def _multiply_matrices(table: RealArray, belief: RealArray, output: RealArray) -> None:
    """Write ``table @ belief`` to ``output``."""
    if min(table.shape[0], table.shape[1]) > _MAX_NON_BLAS_DIMENSION:
        np.dot(table, belief, output)
        return
    for output_state in range(len(output)):
        state_output = output[output_state]
        probability = table[output_state, 0]
        for row in iterate_vectorized(len(state_output)):
            state_output[row] = probability * belief[0, row]
        for state in range(1, len(belief)):
            probability = table[output_state, state]
            state_belief = belief[state]
            for row in iterate_vectorized(len(state_output)):
                state_output[row] += probability * state_belief[row]


@compile_subroutine
def _accumulate_count_ratios(
    cavity_belief: RealArray, belief: RealArray, count_ratios: RealArray
) -> None:
    """Add ``cavity_belief @ belief.T``, a sum over the rows, to the flat ``count_ratios``."""
    if min(len(cavity_belief), len(belief)) > _MAX_NON_BLAS_DIMENSION:
        sum_matrix = np.empty((len(cavity_belief), len(belief)), belief.dtype)
        batch_sums = np.dot(cavity_belief, belief.T, sum_matrix).ravel()
        for index in iterate_vectorized(len(count_ratios)):
            count_ratios[index] += batch_sums[index]
        return
    for parent_state in range(len(cavity_belief)):
        for state in range(len(belief)):
            count_ratios[parent_state * len(belief) + state] += compute_dot_product(
                cavity_belief[parent_state], belief[state], _BATCH_ROW_COUNT
            )


@compile_subroutine
def _absorb_message(
    message: RealArray, belief: RealArray, normalizers: RealArray, normalizer_products: FloatArray
) -> None:
    """Multiply ``belief`` by ``message`` and normalize it, in place.

    A floor is added to the result, to avoid denormal numbers. ``normalizer_products`` is multiplied
    in place by each row's normalizer. ``normalizers`` is scratch space.
    """
    _fill_array(normalizers, 0)
    # Arithmetic on denormal numbers is very slow. A product of two such beliefs is still normal.
    min_belief = np.sqrt(np.finfo(normalizers.dtype).tiny)
    for state in range(len(belief)):
        state_belief = belief[state]
        state_message = message[state]
        for row in iterate_vectorized(len(state_belief)):
            state_belief[row] *= state_message[row]
            normalizers[row] += state_belief[row]
    for row in iterate_vectorized(len(normalizers)):
        normalizer_products[row] *= normalizers[row]
        normalizers[row] = np.reciprocal(normalizers[row])
    for state in range(len(belief)):
        state_belief = belief[state]
        for row in iterate_vectorized(len(state_belief)):
            state_belief[row] = state_belief[row] * normalizers[row] + min_belief


@compile_subroutine
def _convert_message_to_cavity_belief(parent_belief: RealArray, message: RealArray) -> None:
    """Overwrite ``message`` with the cavity belief, ``parent_belief / message``."""
    min_divisor = np.finfo(message.dtype).tiny
    for state in range(len(parent_belief)):
        state_message = message[state]
        state_belief = parent_belief[state]
        for row in iterate_vectorized(len(state_message)):
            state_message[row] = state_belief[row] / (state_message[row] + min_divisor)


@compile_subroutine
def _scale_belief(belief: RealArray, factors: RealArray) -> None:
    """Multiply ``belief`` in place by the leading entries of ``factors``."""
    for state in range(len(belief)):
        state_belief = belief[state]
        state_factors = factors[state]
        for row in iterate_vectorized(len(state_belief)):
            state_belief[row] *= state_factors[row]
