"""A table whose every row is a sample and whose every column is a variable, with no inference."""

from collections.abc import Collection, Mapping

from hiddentree.data.chunks import Chunk
from hiddentree.data.table import Table
from hiddentree.data.validation import ChunkConsumer
from hiddentree.options import ReadOptions


class VerbatimTable(Table):
    """The rows of ``chunk``, which an undirected fit without a transform receives as they are.

    ``has_time_index`` says that they are in time order. No value may be infinite.
    """

    def __init__(self, chunk: Chunk, has_time_index: bool = False) -> None:
        super().__init__(chunk.table, ReadOptions())
        self.has_time_index = has_time_index
        self._chunk = chunk

    def stream_samples[Outcome](
        self,
        consume: ChunkConsumer[Outcome],
        *,
        reject_unit_roots: bool,
        protected_columns: Mapping[str, bool] | None = None,
        weight_columns: Collection[str] | None = None,
    ) -> Outcome:
        """Return ``consume`` of the rows that have any value. The other arguments are ignored."""
        empty_mask = self._chunk.get_empty_row_mask()
        if empty_mask.any() and not empty_mask.all():
            return consume([self._chunk.select_rows(~empty_mask)])
        return consume([self._chunk])
