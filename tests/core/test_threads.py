import threading
from contextlib import contextmanager

import pytest

from lfstudio.core.progress import track_progress, use_display
from lfstudio.core.threads import map_in_threads, run_in_background


def test_results_keep_their_order_when_a_later_item_finishes_first(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    last_is_done = threading.Event()

    def run_task(number):
        if number == 0:
            assert last_is_done.wait(10)
        if number == 4:
            last_is_done.set()
        return number * 2

    assert list(map_in_threads(run_task, range(5))) == [0, 2, 4, 6, 8]


def test_background_task_runs_concurrently_and_reports_progress():
    barrier, reports = threading.Barrier(2, timeout=10), []

    @contextmanager
    def record_progress(title, total):
        yield lambda count: reports.append((title, count, total))

    def run_task():
        barrier.wait()
        with track_progress("Embedding", 3) as advance:
            advance(3)

    with use_display(record_progress), run_in_background(run_task):
        barrier.wait()
    assert reports == [("Embedding", 3, 3)]


def test_background_error_propagates_to_the_caller():
    with pytest.raises(ZeroDivisionError), run_in_background(lambda: 1 / 0):
        pass


def test_interrupt_cancels_the_background_task():
    iterations = []

    def run_task():
        with track_progress("Embedding") as advance:
            for number in range(1_000):
                advance(1)
                iterations.append(number)
                threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt), run_in_background(run_task):
        raise KeyboardInterrupt
    assert len(iterations) < 1_000
