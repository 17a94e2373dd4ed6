"""The choice of installed fonts for the characters that the default font lacks.

Matplotlib shapes each script, and takes each glyph from the first font of a text's family list that
has it. This module only builds that list.
"""

import unicodedata
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import (
    FontEntry,
    FontProperties,
    findfont,
    findSystemFonts,
    fontManager,
    get_font,
)
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from hiddentree.errors import MissingFontWarning

FONT_FAMILY = "DejaVu Sans"  # Matplotlib bundles it, so text has one width on every machine.
# Matplotlib bundles it too, with a placeholder for every character. Unless a text names this
# family, Matplotlib warns of each placeholder.
_PLACEHOLDER_FAMILY = "Last Resort High-Efficiency"
_REGULAR_WEIGHT = 400
_MAX_LISTED_SCRIPT_COUNT = 8


def select_font_families(text: str) -> list[str]:
    """Return `FONT_FAMILY`, then the fallback families that ``text`` needs.

    Installed fonts are searched only for a character that `FONT_FAMILY` lacks.

    >>> select_font_families("Größe σ")
    ['DejaVu Sans']
    """
    families = {_find_family(character) for character in text if not character.isascii()}
    fallback_families = sorted(
        families - {FONT_FAMILY}, key=lambda family: (family == _PLACEHOLDER_FAMILY, family)
    )
    return [FONT_FAMILY, *fallback_families]


def apply_fallback_fonts(figure: Figure) -> None:
    """Append to the font families of each text of ``figure`` those that its characters need."""
    for text in figure.findobj(Text):
        if fallback_families := select_font_families(text.get_text())[1:]:
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallback_families])))


def select_pdf_font_type(figure: Figure) -> int:
    """Return 42 to embed the fonts of ``figure`` as TrueType, or 3 if one has CFF outlines.

    Matplotlib would declare a CFF font, such as Noto Sans CJK, as TrueType, which is invalid PDF.
    """
    characters = "".join(text.get_text() for text in figure.findobj(Text))
    for family in select_font_families(characters)[1:]:
        profile = get_font(findfont(FontProperties(family=[family]))).get_sfnt_table("maxp")
        if profile and profile["version"][0] == 0:  # It is 0.5 for CFF, and 1.0 for TrueType.
            return 3
    return 42


def describe_missing_fonts(figure: Figure) -> str:
    """Return a message that names the scripts in ``figure`` that no font has, or "" if none."""
    characters = {character for text in figure.findobj(Text) for character in text.get_text()}
    # The first word of a letter's Unicode name is its script.
    scripts = {
        unicodedata.name(character, "unnamed").split()[0] if character.isalpha() else "other"
        for character in characters
        if not character.isascii() and _find_family(character) == _PLACEHOLDER_FAMILY
    }
    if not scripts:
        return ""
    script_names = [
        script if script == "CJK" else script.title() for script in sorted(scripts - {"other"})
    ]
    listed_scripts = ", ".join(script_names[:_MAX_LISTED_SCRIPT_COUNT]) or "symbols"
    return (
        f"No installed font has some characters of the names ({listed_scripts}), so PNG and PDF "
        "figures show boxes for them. Install a font that has them, such as Noto Sans (Debian: "
        "fonts-noto-core, fonts-noto-cjk), and draw again. SVG and HTML keep the text."
    )


def warn_of_missing_fonts(figure: Figure) -> None:
    """Issue one `MissingFontWarning` if no font has some character in ``figure``."""
    if message := describe_missing_fonts(figure):
        package_directory = str(Path(__file__).parents[2])
        warnings.warn(message, MissingFontWarning, skip_file_prefixes=(package_directory,))


@cache
def _find_family(character: str) -> str:
    """Return the first font family that has ``character``; `_PLACEHOLDER_FAMILY` if none has."""
    if get_font(findfont(FONT_FAMILY)).get_char_index(ord(character)):
        return FONT_FAMILY
    for entry in _list_font_entries():
        if ord(character) in _read_code_points(entry):
            return entry.name
    return _PLACEHOLDER_FAMILY


@cache
def _read_code_points(entry: FontEntry) -> frozenset[int]:
    """Return the code points of the font ``entry``; none if its file is unreadable."""
    try:
        return frozenset(FT2Font(entry.fname, face_index=entry.index).get_charmap())
    except OSError, RuntimeError:
        return frozenset()


@cache
def _list_font_entries() -> list[FontEntry]:
    """Return the most regular face of each installed family: sans serif first, then by name.

    Fonts that were installed after Matplotlib built its font cache are added to its font manager.
    """
    cached_paths = {entry.fname for entry in fontManager.ttflist}
    for path in sorted(set(findSystemFonts()) - cached_paths):
        with suppress(OSError, RuntimeError, ValueError):  # Unreadable, or only bitmaps.
            fontManager.addfont(path)
    entry_by_family: dict[str, FontEntry] = {}
    for entry in sorted(fontManager.ttflist, key=_get_font_sort_key):
        # macOS has its own font of placeholders, named LastResort.
        if "lastresort" not in entry.name.replace(" ", "").lower():
            entry_by_family.setdefault(entry.name, entry)
    return list(entry_by_family.values())


def _get_font_sort_key(entry: FontEntry) -> tuple[bool, bool, bool, str]:
    """Return a key that sorts upright, regular and sans serif faces first."""
    is_regular = entry.weight in (_REGULAR_WEIGHT, "normal") and entry.stretch == "normal"
    return entry.style != "normal", not is_regular, "Sans" not in entry.name, entry.name
