"""JSON in which no number passes through a float."""

import datetime
import json
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any


def _parse_integer(text: str) -> int:
    # By default, int() refuses text of more than 4,300 digits, and never less than 640.
    return int(text) if len(text) < 640 else int(Decimal(text))


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=_parse_integer)


def loads(text: str) -> Any:
    return _DECODER.decode(text)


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
