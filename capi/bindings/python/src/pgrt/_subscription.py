from ctypes import byref, c_int32
from typing import Any

from ._handle import Handle
from ._native import call, call_for_text, decode, library

_MATCH_MODES = {1: "indexed", 2: "scanned", 3: "indexed_postgres", 4: "postgres"}


class Subscription:
    """Made by a stream, which keeps it alive. Thread-safe. No method waits for the database."""

    def __init__(self, tag: Any) -> None:
        #: The value given on subscribing.
        self.tag = tag
        self._handle = Handle("subscription")

    @property
    def id(self) -> str:
        """Its name, if it is permanent."""
        with self._handle as pointer:
            return decode(library().pgrt_subscription_id(pointer))

    @property
    def position(self) -> str:
        """The position after everything acknowledged. It advances even while nothing matches."""
        with self._handle as pointer:
            return call_for_text("subscription_position", pointer)

    @property
    def match_mode(self) -> str:
        """Where the condition is evaluated: indexed, scanned, indexed_postgres or postgres."""
        mode = c_int32()
        with self._handle as pointer:
            call("subscription_match_mode", pointer, byref(mode))
        return _MATCH_MODES.get(mode.value, "unknown")

    def pause(self) -> None:
        """Stops delivery after the batches already queued. The log keeps what follows."""
        with self._handle as pointer:
            call("subscription_pause", pointer)

    def resume(self) -> None:
        with self._handle as pointer:
            call("subscription_resume", pointer)

    def cancel(self) -> None:
        """Ends it, drops its queued batches and, if it is permanent, deletes it."""
        with self._handle as pointer:
            call("subscription_cancel", pointer)

    def close(self) -> None:
        """Ends a temporary subscription and only detaches a permanent one."""
        self._handle.close()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
