"""JSON in which no number passes through a float."""

import datetime
import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Context, Decimal, InvalidOperation
from typing import Any


@dataclass(frozen=True)
class RawJson:
    """JSON that Postgres stores and Python cannot hold, kept as its text.

    That is a column nested beyond the recursion limit, or a number beyond Decimal's exponents.
    """

    text: str


# Under the application's own context, a number out of range might quietly become NaN.
_STRICT = Context(traps=[InvalidOperation])
# By default, Python refuses to print a longer int. It also takes quadratic time to make one.
_MOST_INT_DIGITS = 4300
_BRACKET_OR_QUOTE = re.compile(r'[][{}"]')
_PUNCTUATION = re.compile(r"[\s,:]*")


def _parse_integer(text: str) -> int | Decimal:
    # The application may limit the text that int() takes, but never to less than 640 digits.
    if len(text) < 640:
        return int(text)
    return int(Decimal(text)) if len(text.lstrip("-")) <= _MOST_INT_DIGITS else Decimal(text)


def _parse_fraction(text: str) -> Decimal | RawJson:
    try:
        return Decimal(text, _STRICT)
    except InvalidOperation:
        return RawJson(text)


_DECODER = json.JSONDecoder(parse_float=_parse_fraction, parse_int=_parse_integer)


def _end_of_nest(text: str, position: int) -> int:
    """Where the array or object that starts at `position` ends."""
    depth = 0
    while mark := _BRACKET_OR_QUOTE.search(text, position):
        if mark[0] == '"':
            position = _DECODER.raw_decode(text, mark.start())[1]
            continue
        position = mark.end()
        depth += 1 if mark[0] in "[{" else -1
        if depth == 0:
            break
    return position


def _after_punctuation(text: str, position: int) -> int:
    skipped = _PUNCTUATION.match(text, position)
    return skipped.end() if skipped else position


def _read_value(text: str, start: int, levels: int) -> tuple[Any, int]:
    """The value at `start`, and where it ends."""
    try:
        return _DECODER.raw_decode(text, start)
    except RecursionError:
        pass
    if levels == 0:
        end = _end_of_nest(text, start)
        return RawJson(text[start:end]), end
    # Of an object, names and values in turn.
    parts = []
    position = _after_punctuation(text, start + 1)
    while text[position] not in "]}":
        part, end = _read_value(text, position, levels - 1)
        parts.append(part)
        position = _after_punctuation(text, end)
    return parts if text[start] == "[" else dict(zip(parts[::2], parts[1::2])), position + 1


def loads(text: str, levels: int = 0) -> Any:
    """Takes valid JSON. Of the values `levels` down, each that is too deep becomes RawJson."""
    return _read_value(text, 0, levels)[0]


def dumps(value: object) -> str:
    if isinstance(value, Mapping):
        members = (f"{json.dumps(str(key))}:{dumps(member)}" for key, member in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, (list, tuple, set, frozenset)):
        return "[" + ",".join(map(dumps, value)) + "]"
    if isinstance(value, (int, float, Decimal)) and not isinstance(value, bool):
        number = Decimal(repr(value) if isinstance(value, float) else value)
        # Postgres reads NaN and the infinities from text.
        return str(number) if number.is_finite() else f'"{number}"'
    if isinstance(value, (datetime.date, datetime.time, uuid.UUID)):
        return json.dumps(str(value))
    if isinstance(value, bytes):
        return json.dumps("\\x" + value.hex())
    return json.dumps(value)
