"""The run as a function: a pipeline and its arguments in, verdicts and staged outputs out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from rowgate.destinations.base import Destination
from rowgate.history import History, Metric
from rowgate.results import Result
from rowgate.sources.contract import Input
from rowgate.spec.document import Document
from rowgate.spec.values import Scalar

Watcher = Callable[[Callable[[], float | None]], None]
"""Is handed a function that tells, from any thread, what share of the work is done."""


class Arguments(Struct, frozen=True, kw_only=True):
    """Everything that a verdict depends on besides the pipeline. A paused run keeps them."""

    source: Input
    tables: dict[str, Input] = {}
    vars: dict[str, Scalar] = {}
    now: datetime
    history: History = History()
    opened: frozenset[str] = frozenset()
    """Gates that a person has approved."""


class Evaluation(Struct, frozen=True):
    result: Result
    """`published` if every gate passed, else `paused`."""
    metrics: dict[str, Metric]
    """What later runs will need for `previous()` and `usual()`."""


def uses_history(document: Document) -> bool:
    raise NotImplementedError


def evaluate(
    document: Document,
    arguments: Arguments,
    scratch: Path,
    *,
    destinations: Sequence[Destination] = (),
    failures: Destination | None = None,
    watch: Watcher | None = None,
) -> Evaluation:
    """Reads, measures and judges, and writes each opened destination's `staged` file. It commits nothing.

    `failures` gets every row or group that a rule or check failed on.
    """
    raise NotImplementedError
