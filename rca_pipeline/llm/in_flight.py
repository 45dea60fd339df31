"""Keeping several requests to a model in flight."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from rca_pipeline.core.messages import track

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def map_in_flight(
    work: Callable[[Item], Result], items: Sequence[Item], in_flight: int, label: str
) -> list[Result]:
    """Results in order, under a progress bar. An exception ends the rest at their next call."""
    if in_flight == 1:
        return [work(item) for item in track(items, label)]
    over = threading.Event()
    pool = ThreadPoolExecutor(in_flight, initializer=lambda: setattr(_worker, "over", over))
    try:
        return list(track(pool.map(work, items), label, len(items)))
    finally:
        over.set()
        pool.shutdown(wait=False, cancel_futures=True)


def stop_if_abandoned() -> None:
    """Raise in a thread whose result no one waits for, as after Ctrl-C."""
    if hasattr(_worker, "over") and _worker.over.is_set():
        raise CancelledError
