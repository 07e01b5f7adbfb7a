"""Ctrl-C during a query. DuckDB looks for signals only between tasks, and one task can be the whole query."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


def interruptibly(query: Callable[[], T], interrupt: Callable[[], object]) -> T:
    """Runs the query in another thread, so that the main one is free to take a signal."""
    if threading.current_thread() is not threading.main_thread():
        return query()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(query)
        try:
            return running.result()
        finally:
            while not running.done():  # An interrupt is lost on a query that has not yet begun.
                interrupt()
                wait([running], timeout=0.05)
