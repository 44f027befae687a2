import threading
from contextlib import suppress
from ctypes import byref, c_int32, c_uint64
from typing import Any, TypedDict, cast

from . import _json
from ._handle import Handle
from ._marks import Mark, PendingMarks
from ._native import Error, call, call_for_text, decode, library

_MATCH_MODES = {1: "indexed", 2: "scanned", 3: "indexed_postgres", 4: "postgres"}


class SubscriptionStatistics(TypedDict):
    #: starting until ready has been sent, then live, behind or paused, and last ended.
    #: A replica that holds no partition is standby.
    state: str
    #: What it is waiting for. Empty if there is nothing.
    delay: str
    delayed_ms: int
    unacknowledged_batches: int
    #: The age of the oldest change that has been read for it and not acknowledged, or 0.
    oldest_unacknowledged_ms: int
    #: Of a live query: refresh, narrow or in_process. Empty for a feed.
    level: str
    #: Of a shared subscription: those that this replica holds.
    partitions: list[int]


class Dependency(TypedDict):
    """A table whose changes can alter a live query's result."""

    table: str
    #: query if the spec names it, or else policy or view.
    through: str
    #: condition, join, concerns, nothing or refresh_ms.
    narrowed_by: str


class Subscription:
    """Made by a stream, which keeps it alive. Thread-safe. No method waits for the database.

    `pause`, `resume`, `set_limit` and `cancel` do nothing once it has ended, which its last batch
    tells.
    """

    def __init__(self, tag: Any) -> None:
        #: The value given on subscribing.
        self.tag = tag
        #: Its name, if it is permanent.
        self.id = ""
        self._handle = Handle("subscription")
        self._starting = threading.Lock()
        self._last_position: str | None = None
        self._marks = PendingMarks()

    @property
    def position(self) -> str:
        """The position after everything acknowledged. It advances even while nothing matches."""
        if self._last_position is not None:
            return self._last_position
        with self._handle as pointer:
            return call_for_text("subscription_position", pointer)

    @property
    def match_mode(self) -> str:
        """Where the condition is evaluated: indexed, scanned, indexed_postgres or postgres."""
        mode = c_int32()
        with self._handle as pointer:
            call("subscription_match_mode", pointer, byref(mode))
        return _MATCH_MODES.get(mode.value, "unknown")

    def statistics(self) -> SubscriptionStatistics:
        """Whether it is keeping up and, if not, why."""
        return cast(SubscriptionStatistics, self._report("subscription_statistics") or {
            "state": "ended", "delay": "", "delayed_ms": 0, "unacknowledged_batches": 0,
            "oldest_unacknowledged_ms": 0, "level": "", "partitions": []})

    def dependencies(self) -> list[Dependency]:
        """The tables that a live query reads. Empty for a feed, and until its spec is accepted."""
        return list(self._report("subscription_dependencies") or [])

    def mark(self) -> Mark:
        """Asks for a mark that follows all that has committed by now, even if nothing matched.

        The result fails if the subscription ends first, and the call if it has ended or is shared.
        """
        def request() -> int:
            number = c_uint64()
            with self._handle as pointer:
                call("subscription_mark", pointer, byref(number))
            return number.value

        return self._marks.add(request)

    def set_limit(self, limit: int) -> None:
        """Changes the limit of a live query with order_by, which is sent only the difference."""
        # ctypes would cut a larger number short.
        if not isinstance(limit, int) or not 1 <= limit < 2 ** 63:
            raise Error("limit must be a whole number, 1 or more", "invalid_argument")
        try:
            with self._handle as pointer:
                call("subscription_set_limit", pointer, limit)
        except Error:
            if self.statistics()["state"] != "ended":
                raise

    def pause(self) -> None:
        """Stops delivery after the batches already queued. The log keeps what follows."""
        self._steer("subscription_pause")

    def resume(self) -> None:
        self._steer("subscription_resume")

    def cancel(self) -> None:
        """Ends it, drops its queued batches and, if it is permanent, deletes it."""
        self._steer("subscription_cancel")

    def close(self) -> None:
        """Ends a temporary subscription and only detaches a permanent one."""
        with suppress(Error):
            self._last_position = self.position
        self._handle.close()
        self._fail_marks()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, function: str, *arguments: object) -> None:
        with self._starting, self._handle as pointer:
            self._handle.fill(function, *arguments)
            self.id = decode(library().pgrt_subscription_id(pointer))

    def _await_start(self) -> None:
        """The first batch can overtake the return of the call that subscribed."""
        with self._starting:
            pass

    def _fail_marks(self, error: Error | None = None) -> None:
        # In a fork, their lock may be held by a thread that is not there.
        if not self._handle.inherited:
            self._marks.fail(error)

    def _report(self, function: str) -> Any:
        """None once the handle is closed."""
        try:
            with self._handle as pointer:
                return _json.loads(call_for_text(function, pointer))
        except Error as error:
            if error.code != "cancelled" or self._handle.inherited:
                raise
            return None

    def _steer(self, function: str) -> None:
        try:
            with self._handle as pointer:
                call(function, pointer)
        except Error as error:
            ended = error.code in ("cancelled", "failed_precondition")
            if not ended or self._handle.inherited:
                raise
