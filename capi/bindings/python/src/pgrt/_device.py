import weakref
from collections.abc import Callable
from typing import Any

from . import _json
from ._handle import Handle
from ._native import Error, call, call_for_text, decode, encode, interruptibly, library
from ._options import (CAPTURE, DEVICE, STREAM, CaptureOptions, DeviceOptions, Spec, StreamOptions,
                       encode_spec, native_options)
from ._stream import EventStream


class Device:
    """One named reader of the log. Thread-safe. It does not survive fork."""

    def __init__(self, options: DeviceOptions | None = None) -> None:
        """Connects, installs the SQL if need be and claims the id, fencing its previous holder."""
        self._handle = Handle("device")
        # Also at exit, so that acknowledged positions are stored.
        weakref.finalize(self, self._handle.close)

        def work() -> None:
            with native_options(DEVICE, options) as pointer:
                self._handle.fill("device_open", pointer)

        interruptibly(work)
        with self._handle as pointer:
            self.id: str = decode(library().pgrt_device_id(pointer))

    def open_stream(self, options: StreamOptions | None = None) -> EventStream:
        handle = Handle("stream")
        with self._handle as device, native_options(STREAM, options) as pointer:
            handle.fill("stream_open", device, pointer)
        return EventStream(handle, self)

    def make_subscribable(self, table: str, options: CaptureOptions | None = None) -> None:
        """Starts capturing a table, or replaces its settings."""
        def work() -> None:
            with self._handle as device, native_options(CAPTURE, options) as pointer:
                call("device_make_subscribable", device, encode(table), pointer)

        interruptibly(work)

    def remove_subscribable(self, table: str) -> None:
        """Stops capturing it. Its subscriptions get error."""
        self._ask(call, "device_remove_subscribable", encode(table))

    def list_permanent(self) -> list[Spec]:
        """This device's permanent subscriptions and the shared ones, as specs to attach with."""
        return list(_json.loads(self._ask(call_for_text, "device_list_permanent")))

    def create_permanent(self, spec: Spec, device_id: str | None = None) -> None:
        """Stores a permanent subscription without attaching, for `device_id` or this device."""
        self._ask(call, "device_create_permanent", encode_spec(spec), encode(device_id or ""))

    def delete_permanent(self, name: str) -> None:
        self._ask(call, "device_delete_permanent", encode(name))

    def statistics(self) -> dict[str, Any]:
        """Gauges, counters and `delays`. Does not wait for the database.

        A delay is what has long held some subscriptions back: cause, subscriptions and for_ms.
        """
        with self._handle as device:
            return dict(_json.loads(call_for_text("device_statistics", device)))

    def to_prometheus(self) -> str:
        """The same in Prometheus's text format, with each attached permanent subscription."""
        with self._handle as device:
            return call_for_text("device_prometheus", device)

    def take_logs(self) -> list[dict[str, str]]:
        """The records since the last call, each with time, level and message."""
        with self._handle as device:
            return list(_json.loads(call_for_text("device_take_logs", device)))

    def close(self) -> None:
        """Stores acknowledged positions and sends closed to every subscription."""
        try:
            if not self._handle.closed and not self._handle.inherited:
                self._ask(call, "device_close")
        except Error as error:
            # Another thread has closed it since.
            if error.code != "cancelled" or not self._handle.closed:
                raise
        finally:
            self._handle.close()

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask(self, invoke: Callable[..., Any], function: str, *arguments: object) -> Any:
        def work() -> Any:
            with self._handle as device:
                return invoke(function, device, *arguments)

        return interruptibly(work)
