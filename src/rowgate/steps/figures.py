"""Measured values on their way from the engine to a result, and into words."""

from __future__ import annotations

import math
from decimal import Decimal, localcontext

from rowgate.engine.connection import Type
from rowgate.engine.kinds import NUMBERS
from rowgate.results import Limits, Value
from rowgate.spec.values import Amount

_PADDED_SCALE = 18


def fetchable(sql: str, kind: Type) -> str:
    """Times and the like are fetched as text, which is how JSON and the ledger hold them."""
    return sql if kind.id in NUMBERS or kind.id == "boolean" else f"CAST({sql} AS VARCHAR)"


def figure(value: object) -> Value:
    """Floats become the decimals that they stand for, and sums of floats lose their padding."""
    if isinstance(value, float):
        return _trimmed(Decimal(repr(value))) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Decimal) and -int(value.as_tuple().exponent) >= _PADDED_SCALE:
        return _trimmed(value)
    return value


def spoken(value: Value) -> str:
    """
    >>> spoken(44000), spoken(Decimal("33.333333333333336")), spoken(None)
    ('44,000', '33.3333', 'unknown')
    """
    if value is None:
        return "unknown"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal) and value.as_tuple().exponent < -12 and abs(value) > Decimal("0.01"):  # type: ignore[operator]
        return f"{value:,.4f}"
    return f"{value:,f}" if isinstance(value, Decimal) else f"{value:,}" if isinstance(value, int) else str(value)


def limits_of(symbol: str, expected: Value, tolerance: Amount | None) -> Limits | None:
    """What passes a comparison with `expected`."""
    if expected is None or symbol == "<>":
        return None
    low = high = expected
    if tolerance and isinstance(expected, int | Decimal):
        with localcontext(prec=100):
            margin = tolerance.out_of(Decimal(expected).copy_abs())
            low, high = _trimmed(expected - margin), _trimmed(expected + margin)
    strict = symbol in ("<", ">") and not tolerance
    return Limits(None if "<" in symbol else low, None if ">" in symbol else high, strict)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _trimmed(number: Decimal) -> Decimal:
    text = format(number, "f")
    return Decimal(text.rstrip("0").removesuffix(".") if "." in text else text)
