"""The progress of long work, on standard error: in a terminal, in a notebook, or in a job's log.

Work declares nested tasks, and a thread displays them. So the elapsed time advances even during one
long call, such as a compilation or a matrix decomposition. Quick work displays nothing.
"""

import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TextIO

lazy from tqdm import tqdm

_DELAY_SECONDS = 2.0  # Work that ends sooner displays nothing.
_REFRESH_SECONDS = 0.25  # A nested task that is younger is not displayed, to prevent flicker.
# The interval between a log's lines is this fraction of the elapsed time, within these limits.
_LOG_INTERVAL_FRACTION = 0.25
_LOG_INTERVAL_LIMITS_SECONDS = 2.0, 60.0


@dataclass(eq=False)
class Task:
    """Work named ``label``, of which ``completed_count`` steps are done, out of any ``total``."""

    label: str
    total: int | None = None
    completed_count: int = 0
    start_time: float = field(default_factory=time.monotonic)

    @property
    def elapsed_seconds(self) -> float:
        """The wall time since the task started."""
        return time.monotonic() - self.start_time


class _Display(threading.Thread):
    """The thread that writes the state of ``tasks``, outermost first, to ``stream``.

    If ``is_log``, it appends lines. Otherwise it rewrites one line, and erases it at the end.
    """

    def __init__(self, first_task: Task, stream: TextIO, is_log: bool) -> None:
        super().__init__(name="hiddentree progress", daemon=True)
        self.tasks = [first_task]
        self.is_finished = threading.Event()
        self._stream = stream
        self._is_log = is_log
        self._line_length = 0

    def run(self) -> None:
        with suppress(OSError, ValueError):  # The stream may be closed.
            interval_seconds = _DELAY_SECONDS
            while not self.is_finished.wait(interval_seconds):
                interval_seconds = self._write_state()
            if self._line_length:
                self._rewrite_line("", end="\r")

    def _write_state(self) -> float:
        """Write the state of the tasks, and return the seconds until the next update."""
        first_task, *nested_tasks = self.tasks
        tasks = [first_task]
        tasks += [task for task in nested_tasks if task.elapsed_seconds >= _REFRESH_SECONDS]
        line = _format_tasks(tasks)
        if not self._is_log:
            self._rewrite_line(line[: shutil.get_terminal_size().columns - 1])
            return _REFRESH_SECONDS
        print(line, file=self._stream, flush=True)
        min_seconds, max_seconds = _LOG_INTERVAL_LIMITS_SECONDS
        interval_seconds = _LOG_INTERVAL_FRACTION * first_task.elapsed_seconds
        return min(max(interval_seconds, min_seconds), max_seconds)

    def _rewrite_line(self, line: str, end: str = "") -> None:
        """Overwrite the current line of the stream with ``line``, and write ``end``."""
        self._stream.write(f"\r{line.ljust(self._line_length)}{end}")
        self._stream.flush()
        self._line_length = len(line)


def _format_tasks(tasks: list[Task]) -> str:
    """Return the elapsed time, and then the label and the count of each of the nested ``tasks``.

    The outermost task with a total also gets a bar and its remaining time. Of tasks with equal
    labels, as in parallel threads, only the first is included.

    >>> _format_tasks([Task("Fitting"), Task("Resampling", total=200)])
    '[00:00] Fitting > Resampling |          | 0/200, ? left'
    """
    timed_task = next((task for task in tasks if task.total), None)
    text_by_label: dict[str, str] = {}
    for task in tasks:
        text = task.label
        if task is timed_task:
            text += tqdm.format_meter(
                task.completed_count,
                task.total,
                task.elapsed_seconds,
                ascii=" #",
                bar_format=" |{bar:10}| {n_fmt}/{total_fmt}, {remaining} left",
            )
        elif task.total:
            text += f" {task.completed_count}/{task.total}"
        elif task.completed_count:
            text += f", step {task.completed_count + 1:,}"
        text_by_label.setdefault(task.label, text)
    elapsed_time = tqdm.format_interval(tasks[0].elapsed_seconds)
    return f"[{elapsed_time}] {' > '.join(text_by_label.values())}"


_active_displays: list[_Display] = []  # At most one, which all threads share.


def _is_interactive(stream: TextIO | None) -> bool:
    """Return whether ``stream`` is a terminal, or the console of a notebook or of an editor."""
    is_interactive_session = hasattr(sys, "ps1") or "ipykernel" in sys.modules
    if stream is not None and is_interactive_session and stream is not sys.__stderr__:
        return True
    with suppress(AttributeError, ValueError):  # A replaced stream may lack it, or be closed.
        return stream is not None and stream.isatty()
    return False


@contextmanager
def report_progress(label: str, total: int | None = None, is_log: bool = False) -> Iterator[Task]:
    """Declare a task of ``total`` steps, named ``label``, for a block or a decorated function.

    Unless it is nested in a displayed task, it is displayed only if standard error is interactive,
    or if ``is_log``, which states that standard error is a job's log.
    """
    task = Task(label, total)
    if displays := _active_displays.copy():
        displays[0].tasks.append(task)
        try:
            yield task
        finally:
            displays[0].tasks.remove(task)
    elif is_log or _is_interactive(sys.stderr):
        display = _Display(task, sys.stderr, is_log)
        display.start()
        try:
            _active_displays.append(display)
            yield task
        finally:
            display.is_finished.set()
            _active_displays.remove(display)
            display.join()
    else:
        yield task


def track_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterator[Item]:
    """Yield ``items``, as the steps of a task of `report_progress` that is named ``label``.

    ``total`` is the number of items, if ``items`` has no length.
    """
    with report_progress(label, len(items) if isinstance(items, Sized) else total) as task:
        for item in items:
            yield item
            task.completed_count += 1
