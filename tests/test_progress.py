"""Long work displays its progress where a person watches, and nowhere else."""

import io
import sys
import threading

import pytest

import hiddentree as ht
from hiddentree import progress
from hiddentree.progress import report_progress, track_progress

TIMEOUT_SECONDS = 30


class RecordingStream(io.StringIO):
    """A standard error stream on which a test can wait for text."""

    def __init__(self, is_terminal):
        super().__init__()
        self.isatty = lambda: is_terminal
        self._condition = threading.Condition()

    def write(self, text):
        with self._condition:
            self._condition.notify_all()
            return super().write(text)

    def wait_for_text(self, text):
        """Return whether ``text`` is written within `TIMEOUT_SECONDS`."""
        with self._condition:
            return self._condition.wait_for(lambda: text in self.getvalue(), TIMEOUT_SECONDS)


@pytest.fixture
def replace_stderr(monkeypatch):
    """A function that installs a `RecordingStream` in a session that is not interactive."""
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delattr(sys, "ps1", raising=False)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.001)
    monkeypatch.setattr(progress, "_LOG_INTERVAL_LIMITS_SECONDS", (0.001, 0.001))

    def install_stream(is_terminal, delay_seconds=0):
        monkeypatch.setattr(progress, "_DELAY_SECONDS", delay_seconds)
        monkeypatch.setattr(sys, "stderr", RecordingStream(is_terminal))
        return sys.stderr

    return install_stream


@pytest.mark.parametrize("is_terminal", [True, False], ids=["terminal", "notebook"])
def test_track_progress_interactive_shows_nested_counts_and_erases_them(
    replace_stderr, monkeypatch, is_terminal
):
    stream = replace_stderr(is_terminal)
    if not is_terminal:
        monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    with report_progress("Fitting"):
        for index in track_progress(range(2), "Resampling"):
            assert stream.wait_for_text(f"| {index}/2, ")
    *_, last_line, erased_line, remainder = stream.getvalue().split("\r")
    assert "Fitting > Resampling |#####     | 1/2" in stream.getvalue()
    assert erased_line == " " * len(last_line.rstrip())
    assert remainder == ""


def test_report_progress_in_a_log_appends_lines(replace_stderr):
    stream = replace_stderr(is_terminal=False)
    with report_progress("Running", is_log=True), report_progress("Fitting"):
        assert stream.wait_for_text("] Running > Fitting\n")
    assert "\r" not in stream.getvalue()


@pytest.mark.parametrize(
    ("is_terminal", "delay_seconds"), [(False, 0), (True, 3600)], ids=["piped", "quick"]
)
def test_learn_piped_or_quick_writes_nothing(replace_stderr, is_terminal, delay_seconds):
    stream = replace_stderr(is_terminal, delay_seconds)
    ht.learn(ht.simulate(ht.shape("chain", 3), 100), bootstrap=5)
    assert stream.getvalue() == ""


def test_learn_interrupted_on_a_terminal_shows_progress_and_stops_its_thread(replace_stderr):
    table = ht.simulate(ht.shape("chain", 3), 100)
    stream = replace_stderr(is_terminal=True)
    thread_count = threading.active_count()

    def interrupt_fit(*_):
        assert stream.wait_for_text("Fitting")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ht.learn(table, method=interrupt_fit)
    assert threading.active_count() == thread_count
    assert stream.getvalue().endswith(" \r")
