"""Rowgate catches bad data before it reaches anyone."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rowgate.api import Pipeline, load
    from rowgate.authoring.convert import convert
    from rowgate.authoring.draft import draft
    from rowgate.authoring.init import init
    from rowgate.authoring.lint import lint
    from rowgate.authoring.schema import schema
    from rowgate.errors import PipelineError, RowgateError
    from rowgate.frames import Checked
    from rowgate.results import CheckResult, Result

__version__ = "0.1.0"
__all__ = [
    "CheckResult",
    "Checked",
    "Pipeline",
    "PipelineError",
    "Result",
    "RowgateError",
    "convert",
    "draft",
    "init",
    "lint",
    "load",
    "schema",
]

# Imported on first use, so that `rowgate --version` and small runs do not wait for what they never call.
_HOMES = {
    "CheckResult": "results",
    "Checked": "frames",
    "Pipeline": "api",
    "PipelineError": "errors",
    "Result": "results",
    "RowgateError": "errors",
    "convert": "authoring.convert",
    "draft": "authoring.draft",
    "init": "authoring.init",
    "lint": "authoring.lint",
    "load": "api",
    "schema": "authoring.schema",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rowgate' has no attribute {name!r}")
    return getattr(import_module(f"rowgate.{_HOMES[name]}"), name)
