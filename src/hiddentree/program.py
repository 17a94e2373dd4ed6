"""The process setup that the command and the workflow's stages share."""

import atexit
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hiddentree.errors import MissingFontWarning, exit_on_user_error

# Net allocations between garbage collections. The default of 2,000 would repeatedly traverse the
# objects that imports create, which number over 200,000, and the million that compiling kernels
# adds. A larger value trades memory for time.
_GC_ALLOCATION_THRESHOLD = 2_000_000


@contextmanager
def configure_short_lived_process() -> Iterator[None]:
    """Exit with a one-line message if the block raises a user error, and reduce GC overhead.

    For the rest of the process, the garbage collector has a higher threshold, and skips its
    collection at exit.
    """
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)
    with exit_on_user_error():
        yield


@contextmanager
def print_font_warning_once() -> Iterator[None]:
    """Print each distinct `MissingFontWarning` of the block once, as a line on standard error.

    Otherwise every figure and format would repeat it. Other warnings are shown as usual.
    """
    printed_messages: set[str] = set()
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(message, MissingFontWarning):
            show_other_warning(message, *arguments, **keywords)
        elif str(message) not in printed_messages:
            printed_messages.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        yield
