"""Detection of a text file's character encoding."""

import io
import math
from typing import IO

import charset_normalizer

from hiddentree.diagnostics import Note, NoteCode

# In order of preference. Given all encodings, charset_normalizer detects French text as Korean.
_CANDIDATE_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PROBE_BYTE_COUNT = 1 << 20


def open_text_stream(stream: IO[bytes], encoding: str | None) -> tuple[IO[str], list[Note]]:
    """Return ``stream`` as text in ``encoding``, which is detected if None, and notes."""
    notes = []
    if encoding is None:
        encoding = _detect_encoding(stream)
        stream.seek(0)
        if encoding != "utf_8":
            text = f"Decoded the text as {encoding.replace('_', '-')}."
            notes.append(Note(text, NoteCode.INPUT_READ))
    return io.TextIOWrapper(stream, encoding), notes


def _detect_encoding(stream: IO[bytes]) -> str:
    """Return the first candidate encoding that decodes the first non-ASCII block of ``stream``.

    The result is UTF-8 if no candidate does. This advances ``stream``.
    """
    blocks = iter(lambda: stream.read(_PROBE_BYTE_COUNT) + stream.readline(_PROBE_BYTE_COUNT), b"")
    probe = next((block for block in blocks if not block.isascii()), b"") + b"\n"
    even_length = len(probe) // 2 * 2  # UTF-16 has two bytes per code unit.
    matches = charset_normalizer.from_bytes(
        probe[:even_length], cp_isolation=_CANDIDATE_ENCODINGS, threshold=math.inf
    )
    # The library's ranking is ignored, since it decodes a single € in UTF-8 as three in cp1252.
    encodings = (match.encoding for match in matches)
    return min(encodings, key=_CANDIDATE_ENCODINGS.index, default="utf_8")
