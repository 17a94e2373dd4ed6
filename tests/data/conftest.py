"""Fixtures for the tests of the reader."""

import pytest
from input_formats import force_small_chunks

from hiddentree.data.table import read_table


@pytest.fixture
def small_chunks():
    """Make small tables stream in many chunks, for the duration of a test."""
    with force_small_chunks():
        yield


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file, and reads the file as a DataFrame."""

    def write_and_read_file(content, name="table.csv", **read_options):
        """Write ``content`` to the temporary file ``name``, and read it with ``read_options``."""
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **read_options).frame()

    return write_and_read_file
