"""The stages that download a dataset, and convert its file to the table that later stages read."""

from pathlib import Path

from hiddentree.study.cached_table import open_dataset, write_cached_table
from hiddentree.study.stages import StageSettings
lazy from hiddentree.data.finance import yahoo


def download_closes(settings: StageSettings, closes_path: Path, _record_path: Path) -> None:
    """Download the closing prices of ``settings["tickers"]`` to ``closes_path``.

    The download also writes its metadata to ``_record_path``, whose name it derives from
    ``closes_path``. Tickers in the cache, which all datasets share, are not downloaded again.
    """
    yahoo.download_prices(
        output_path=closes_path, cache_directory=closes_path.parents[1] / "_tickers", **settings
    )


def read_dataset(
    settings: StageSettings, rows_path: Path, record_path: Path, source_path: Path
) -> None:
    """Read and transform the table in ``source_path``, and write it as a cached table.

    ``rows_path`` gets the rows, and ``record_path`` the notes and the preprocessing record.
    """
    write_cached_table(open_dataset(source_path, settings), settings, rows_path, record_path)
