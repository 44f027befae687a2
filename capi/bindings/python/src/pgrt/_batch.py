from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from . import _json
from ._handle import Handle
from ._native import Error, decode, describe_error, library
from ._subscription import Subscription

_KINDS = {1: "ready", 2: "events", 3: "gap", 4: "closed", 5: "error", 6: "reset", 7: "mark"}
# A column's value lies within the batch, its items, an item and a row.
_COLUMN_LEVEL = 4


@dataclass(frozen=True)
class Item:
    """One change, or one initial row. A part that the op does not carry is None.

    Values are as Postgres's to_json gives them. Numbers are int or Decimal. What Python
    cannot hold is RawJson.
    """

    id: str
    #: initial, insert, update, delete, enter, leave or truncate.
    op: str
    table: str
    #: The writer's transaction. Zero for an initial row, and in a live query.
    txid: int
    time: datetime
    #: The primary key; of an update, the key before the change.
    key: dict[str, Any] | None
    row: dict[str, Any] | None
    old: dict[str, Any] | None
    patch: dict[str, Any] | None
    #: In a live query with order_by: the row's place, from 0, once this item is applied.
    index: int | None = None
    #: With the spec's context: the writer's settings. One that was not set is None.
    context: dict[str, str | None] | None = None


def _read_item(item: dict[str, Any]) -> Item:
    time = datetime.fromisoformat(item["time"].replace("Z", "+00:00"))
    return Item(item["id"], item["op"], item["table"], int(item.get("txid") or 0), time,
                item.get("key"), item.get("row"), item.get("old"), item.get("patch"),
                item.get("index"), item.get("context"))


class Batch:
    """One subscription's share of one page of the log. It may outlive its stream."""

    def __init__(self, handle: Handle, subscription: Subscription) -> None:
        self._handle = handle
        self.subscription = subscription
        with handle as pointer:
            #: ready, events, gap, reset, mark, closed or error. Ignore any other.
            self.kind: str = _KINDS.get(library().pgrt_batch_kind(pointer), "unknown")

    @cached_property
    def json(self) -> str:
        """The whole batch as one line, to pass on without parsing it."""
        with self._handle as pointer:
            return decode(library().pgrt_batch_json(pointer, None))

    @cached_property
    def items(self) -> list[Item]:
        batch = _json.loads(self.json, _COLUMN_LEVEL)
        return [_read_item(item) for item in batch.get("items", [])]

    @property
    def position(self) -> str | None:
        """Resuming from here delivers what follows. None for initial rows, closed and error."""
        with self._handle as pointer:
            return decode(library().pgrt_batch_position(pointer)) or None

    @property
    def reason(self) -> str | None:
        """Of a gap: expired, rewound, schema or unreadable."""
        return str(_json.loads(self.json)["reason"]) if self.kind == "gap" else None

    @property
    def warning(self) -> str | None:
        """Of ready: a limit on what this subscription can promise, if there is one."""
        with self._handle as pointer:
            return decode(library().pgrt_batch_warning(pointer)) or None

    @property
    def request(self) -> int | None:
        """Of a mark that was asked for: the number of the latest request that it answers."""
        with self._handle as pointer:
            return int(library().pgrt_batch_request(pointer)) or None

    @property
    def error(self) -> Error | None:
        """Why the subscription failed, if the kind is error."""
        with self._handle as pointer:
            error = library().pgrt_batch_error(pointer)
            return describe_error(error) if error else None

    def __repr__(self) -> str:
        return f"<pgrt.Batch {self.json[:200]}>"
