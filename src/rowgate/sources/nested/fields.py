"""The SQL that turns a JSON value into a typed one, for each kind of field.

A field has two ways. A record that matches the `pattern` of every field is given to the engine's own reader, which is
then exact. In any other, each value is taken out as JSON and converted by `value`.
"""

from __future__ import annotations

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from rowgate.engine.sql import any_true, literal, quote
from rowgate.sources import conversion, numbers
from rowgate.sources.conversion import Conversion
from rowgate.sources.fragments import let, listed, matches, tidied
from rowgate.sources.settle import Context

_TAG = "\ufdd0\ufdef"
_LARGEST_PATTERN = 120
"""Beyond about this many values, the engine's matcher runs out of room and becomes slower than the other way."""
_SPACE = r"[ \t]*"
_STRING = (
    r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]'
    r"|\\u(?:[0-9a-cA-Ce-fE-F][[:xdigit:]]{3}|[dD][0-7][[:xdigit:]]{2}"
    r'|[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}))*"'
)


def tagged(record: str, *, keep_spelling: bool) -> str:
    """The record with its numbers as marked strings, if the engine would lose digits by parsing them as floats."""
    at_risk = r"[\d.]{16}|[\d.]+[eE]|0\.0000" + r"|0\b|\d+\.\d*0\b" * keep_spelling
    up_to_number = r'((?:"(?:[^"\\]|\\.)*"|[^"\d-]|-[IiNn])*)(-?\d[\d.eE+-]*)'
    # The number put at the end keeps the last match from starting inside a string.
    marked = f"regexp_replace({record} || ' 0', {literal(up_to_number)}, '\\1\"{_TAG}\\2\"', 'g')[:-7]"
    return f"if(regexp_matches({record}, {literal(rf'[:,[]{_SPACE}-?(?:{at_risk})')}), {marked}, {record})"


def _untagged(value: str) -> str:
    return f"""regexp_replace({value}::VARCHAR, '"{_TAG}([^"]*)"', '\\1', 'g')"""


def _starts(value: str, characters: str) -> str:
    return any_true(f"prefix({value}::VARCHAR, {literal(each)})" for each in characters)


def _is_number(value: str) -> str:
    return matches(f"{value}::VARCHAR", f'(?:[-0-9NI]|"{_TAG}).*')


def _bare(value: str) -> str:
    """The text of a value that has no escapes."""
    return f"""replace(replace({value}::VARCHAR, '"', ''), '{_TAG}', '')"""


def _scalar_text(value: str) -> str:
    """Parses only where it must: each call of a JSON function holds a megabyte or so."""
    return f"if(contains({value}::VARCHAR, '\\'), json_extract_string({value}, '$'), {_bare(value)})"


def as_text(value: str) -> str:
    return f"if({_starts(value, '[{')}, {_untagged(value)}, {_scalar_text(value)})"


def _any(conditions: list[str | None]) -> str | None:
    present = [condition for condition in conditions if condition]
    return any_true(present) if present else None


class Field(ABC):
    type: str
    pattern: str = "null"
    """For the values that the engine's reader gets right, apart from null."""
    is_direct: bool = False
    """Whether it gets every surveyed value right."""
    by_majority: bool = False
    size: int = 1
    """How many values its pattern tells apart."""

    @property
    def structure(self) -> object:
        """The type, as the engine's reader wants it."""
        return self.type

    @property
    def can_lose(self) -> bool:
        return self.lost("NULL") is not None

    @abstractmethod
    def value(self, json: str) -> str: ...

    def lost(self, json: str) -> str | None:
        """True if the type that the pipeline wants cannot hold the value. Null counts as false."""
        return None

    def unforeseen(self, json: str) -> str | None:
        """True if the type was meant to hold every value and does not hold this one. Null counts as false."""
        return None


class Verbatim(Field):
    """Stays JSON, because no one type holds its values."""

    type = "JSON"

    def value(self, json: str) -> str:
        return f"{_untagged(json)}::JSON"


class EmptyObject(Verbatim):
    """For a field that a sample has shown only as `{}`."""

    pattern = r"\{\}"

    def unforeseen(self, json: str) -> str | None:
        return f"{json}::VARCHAR <> '{{}}'"


class Scalar(Field):
    def __init__(self, how: Conversion, context: Context, *, keeps_spelling: bool) -> None:
        self.how, self.context, self.keeps_spelling = how, context, keeps_spelling
        self.type, self.by_majority = how.type, how.by_majority
        self.is_number = conversion.size_held(how.type) is not None
        if self.is_number:
            self.pattern = conversion.unchanged(how.type).plain or "null"
        elif how.type == "BOOLEAN":
            self.pattern = "true|false"
        elif how.plain:
            self.pattern = f'"(?:{how.plain})"'
        elif how.type == "VARCHAR" and how is not conversion.EMPTY:
            self.pattern = _STRING

    def _text(self, json: str) -> str:
        return tidied(_scalar_text(json), self.context.options)

    def _might_be_respelled(self, json: str) -> str | None:
        """A fraction in a text field, in a record that was not `tagged` to keep its spelling."""
        return matches(f"{json}::VARCHAR", r"-?\d+\..*") if self.context.guessing and not self.keeps_spelling else None


class Wanted(Scalar):
    """Its type comes from the pipeline, and is converted to as a table's cell is."""

    def _text(self, json: str) -> str:
        text = super()._text(json)
        if self.is_number and self.how.mark == ",":
            return f"if({_is_number(json)}, replace({text}, '.', ','), {text})"
        return text

    def value(self, json: str) -> str:
        if self.type == "VARCHAR":
            return tidied(as_text(json), self.context.options)
        return self.how.value(self._text(json), guessing=self.context.guessing)

    def lost(self, json: str) -> str | None:
        return self.how.lost(self._text(json), self.value(json)) if self.how.careful else None

    def unforeseen(self, json: str) -> str | None:
        return self._might_be_respelled(json) if self.type == "VARCHAR" else None


class Carried(Scalar):
    """Its type comes from its values. There may be thousands of these, so their SQL is kept short."""

    has_exponents = False

    def value(self, json: str) -> str:
        if self.type == "VARCHAR":
            return self._text(json)
        if not self.how.plain:
            return f"try_cast({self._text(json)} AS {self.type})"
        text = _bare(json)
        if self.type == "DOUBLE" or self.has_exponents:
            exact = let("n", text, numbers.exactly("n", self.type))
            is_special = matches(text, "-?(?:NaN|Infinity)")
            return f"CASE WHEN {is_special} THEN try_cast({text} AS {self.type}) ELSE {exact} END"
        return f"try_cast({text} AS {self.type})"

    def unforeseen(self, json: str) -> str | None:
        options, pattern = self.context.options, self.pattern
        if self.how is conversion.EMPTY:
            misfit = f"{json} NOTNULL"
        elif self.type == "VARCHAR":
            return _any([matches(f"{json}::VARCHAR", r"[[{].*"), self._might_be_respelled(json)])
        elif not self.how.plain:
            misfit = f"{json} NOTNULL AND {self.value(json)} ISNULL"
        elif self.type == "DOUBLE" or self.has_exponents:
            misfit = f"NOT {_is_number(json)} OR ({json}::VARCHAR <> 'NaN' AND {self.value(json)} ISNULL)"
        else:
            if self.is_number:
                pattern = rf'{pattern}|"{_TAG}(?:{pattern}|-0)"|-0(?:\.0)?|NaN'
            elif options.trim:
                pattern = rf'"\s*(?:{self.how.plain})\s*"' if pattern.startswith('"') else pattern
            misfit = "NOT " + matches(f"{json}::VARCHAR", pattern)
        return f"(({misfit}) AND {self._text(json)} NOTNULL)" if options.nulls else f"({misfit})"


class Container(Field):
    opening: str
    is_wanted: bool

    def _is_other(self, json: str) -> str:
        return f"NOT {_starts(json, self.opening)}"

    @abstractmethod
    def _within(self, json: str, test: Callable[[Field, str], str | None]) -> str | None: ...

    def lost(self, json: str) -> str | None:
        own = self._is_other(json) if self.is_wanted else None
        return _any([own, self._within(json, lambda field, value: field.lost(value))])

    def unforeseen(self, json: str) -> str | None:
        own = None if self.is_wanted else self._is_other(json)
        return _any([own, self._within(json, lambda field, value: field.unforeseen(value))])


class Items(Container):
    opening = "["

    def __init__(self, item: Field, depth: int, *, is_wanted: bool) -> None:
        self.item, self.name, self.is_wanted = item, f"item_{depth}", is_wanted
        self.type, self.size = f"{item.type}[]", 2 * item.size
        each = f"{_SPACE}(?:null|{item.pattern}){_SPACE}"
        self.pattern = rf"\[(?:{each}(?:,{each})*|{_SPACE})\]"

    @property
    def structure(self) -> object:
        return [self.item.structure]

    def _each(self, json: str, body: str) -> str:
        return f"""list_transform(from_json({json}, '["JSON"]'), lambda {self.name}: {body})"""

    def value(self, json: str) -> str:
        return self._each(json, self.item.value(self.name))

    def _within(self, json: str, test: Callable[[Field, str], str | None]) -> str | None:
        condition = test(self.item, self.name)
        return condition and f"list_contains({self._each(json, condition)}, true)"


class Members(Container):
    opening = "{"

    def __init__(
        self, members: dict[str, Field], order: list[str], anchor: str | None, depth: int, *, is_wanted: bool
    ) -> None:
        """The pattern takes keys in `order`. All may be absent but the `anchor`, which tells it where commas go."""
        self.members, self.depth, self.is_wanted = members, depth, is_wanted
        self.is_declared, self.size = False, sum(field.size for field in members.values())
        self.type = f"STRUCT({', '.join(f'{quote(key)} {field.type}' for key, field in members.items())})"
        if anchor in order and self.size <= _LARGEST_PATTERN:
            at, each = order.index(anchor), [self._member_pattern(key) for key in order]
            before, after = "".join(f"(?:{x},)?" for x in each[:at]), "".join(f"(?:,{x})?" for x in each[at + 1 :])
            self.pattern = rf"\{{{before}{each[at]}{after}\}}"

    def _member_pattern(self, key: str) -> str:
        spellings = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
        name = "|".join(re.sub(r"([^\w\x80-\U0010ffff])", r"\\\1", each) for each in sorted(spellings))
        return f"{_SPACE}(?:{name}){_SPACE}:{_SPACE}(?:null|{self.members[key].pattern}){_SPACE}"

    @property
    def structure(self) -> object:
        return {key: field.structure for key, field in self.members.items()}

    def _over_members(self, value: str, body: Callable[[dict[str, str]], str | None]) -> str | None:
        """Parses a wide object once for all its members. For a narrow or deep one, that costs more than it saves."""
        if len(self.members) <= 8 or self.depth > 3:
            return body({key: f"{split_object(value, [key])}.{quote(key)}" for key in self.members})
        name = f"object_{self.depth}"
        sql = body({key: f"{name}.{quote(key)}" for key in self.members})
        return sql and let(name, split_object(value, list(self.members)), sql)

    def value(self, json: str) -> str:
        def packed(values: dict[str, str]) -> str:
            return f"struct_pack({', '.join(f'{quote(k)} := {self.members[k].value(v)}' for k, v in values.items())})"

        return f"CASE WHEN {_starts(json, '{')} THEN {self._over_members(json, packed)} END"

    def _within(self, json: str, test: Callable[[Field, str], str | None]) -> str | None:
        return self._over_members(json, lambda values: _any([test(self.members[k], v) for k, v in values.items()]))

    def lost(self, json: str) -> str | None:
        return _any([super().lost(json), has_other_keys(json, list(self.members)) if self.is_declared else None])

    def unforeseen(self, json: str) -> str | None:
        return _any([super().unforeseen(json), None if self.is_declared else has_other_keys(json, list(self.members))])


def split_object(value: str, keys: list[str]) -> str:
    """A struct of the JSON under each key."""
    return f"(from_json({value}, {literal(json.dumps(dict.fromkeys(keys, 'JSON')))}))"


def has_other_keys(value: str, keys: list[str]) -> str:
    """Or one of them twice."""
    return f"len(list_intersect(json_keys({value}), {listed(keys)}::VARCHAR[])) < len(json_keys({value}))"
