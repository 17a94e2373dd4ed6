"""One pass over a table that encodes it, infers its sampling design, and buffers some rows."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.graph import FloatArray
from hiddentree.options import FitOptions
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.design_inference import infer_sampling_design
from hiddentree.statistics.row_buffers import DesignRows, StridedRowSubsample
from hiddentree.statistics.weights import ReweightedChunks, WeightedChunks
from hiddentree.undirected.constant_sum_notes import QuasiRandomRowSample


class EncodedTableWithRows(NamedTuple):
    """An encoded table, and its row samples: evenly spaced ones, and those for constant sums."""

    dataset: EncodedDataset
    row_subsample: StridedRowSubsample
    constant_sum_rows: QuasiRandomRowSample


def read_and_encode_table(
    table: PreprocessedTable,
    options: FitOptions,
    encode: Callable[[Iterable[Chunk]], EncodedDataset],
    max_buffered_value_count: int,
    weight_factors: FloatArray | None,
) -> EncodedTableWithRows:
    """Pass the weighted rows of ``table`` to ``encode``, and give its dataset a sampling design.

    ``row_subsample`` holds up to ``max_buffered_value_count`` values, and is not filled if that is
    0. ``weight_factors``, one for each row of the dataset, multiply the rows' weights.
    """

    def encode_chunks(chunks: Iterable[Chunk]) -> tuple[EncodedTableWithRows, DesignRows]:
        """Encode ``chunks``, reading them through the row buffers."""
        if options.weights is not None or options.counts is not None:
            chunks = WeightedChunks(chunks, options.weights, options.counts, table.row_count)
        if weight_factors is not None:
            chunks = ReweightedChunks(chunks, weight_factors)
        chunks = design_rows = DesignRows(chunks)
        chunks = constant_sum_rows = QuasiRandomRowSample(chunks)
        row_subsample = StridedRowSubsample(chunks, max_buffered_value_count)
        dataset = encode(row_subsample if max_buffered_value_count else chunks)
        return EncodedTableWithRows(dataset, row_subsample, constant_sum_rows), design_rows

    encoded_table, design_rows = table.stream_samples(encode_chunks, options)
    encoded_table.dataset.design = infer_sampling_design(
        encoded_table.dataset, design_rows, table.is_time_ordered, options.block
    )
    return encoded_table
