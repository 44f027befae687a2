"""Reading your own writes: marks on request, and what a position has."""

import asyncio
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from ctypes import byref, c_int32
from typing import Any

from ._native import Error, call, encode


class Mark(Future[str]):
    """The position of a mark that was asked for. Await it, or treat it as any other future.

    It is done once the stream's reader has taken that mark, so somebody else must be reading.
    """

    def __await__(self) -> Generator[Any, None, str]:
        return asyncio.wrap_future(self).__await__()


class PendingMarks:
    """One subscription's marks that have not come. Thread-safe."""

    def __init__(self) -> None:
        self._by_request: dict[int, Mark] = {}
        self._failure: Error | None = None
        # Reentrant, as a signal handler may close the subscription.
        self._lock = threading.RLock()

    def add(self, request: Callable[[], int]) -> Mark:
        # The reader may take the answer before the call that asked for it returns.
        with self._lock:
            number = request()
            if self._failure:
                raise self._failure
            return self._by_request.setdefault(number, Mark())

    def answer(self, request: int, position: str) -> None:
        for mark in self._take(request):
            # Its caller may have cancelled it.
            with suppress(InvalidStateError):
                mark.set_result(position)

    def fail(self, error: Error | None = None) -> None:
        """Fails them all, and any that are asked for later."""
        self._failure = failure = error or Error("the subscription is closed", "cancelled")
        for mark in self._take(float("inf")):
            with suppress(InvalidStateError):
                mark.set_exception(failure)

    def _take(self, through: float) -> list[Mark]:
        with self._lock:
            numbers = [number for number in self._by_request if number <= through]
            return [self._by_request.pop(number) for number in numbers]


def position_includes(position: str, txid: int | str) -> bool:
    """Whether a position has all of a transaction, as numbered by pg_current_xact_id()."""
    digits = str(txid)
    # ctypes would cut a larger number short.
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 19):
        raise Error("txid must be a whole number, as pg_current_xact_id() gives it",
                    "invalid_argument")
    includes = c_int32()
    call("position_includes", encode(position), int(digits), byref(includes))
    return bool(includes.value)
