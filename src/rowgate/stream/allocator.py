"""Keeps a long-lived process from growing under glibc, which holds on to what each batch has freed."""

from __future__ import annotations

import ctypes
from contextlib import suppress

_C_LIBRARY = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Each batch's new threads would leave freed memory in heaps of their own. It holds for the whole process."""
    with suppress(AttributeError):
        _C_LIBRARY.mallopt(_M_ARENA_MAX, 1)


def give_back_memory() -> None:
    with suppress(AttributeError):
        _C_LIBRARY.malloc_trim(0)
