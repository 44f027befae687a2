"""Work on a database that needs no device. Each call makes a connection of its own."""

from collections.abc import Callable
from typing import Any

from . import _json
from ._native import call, call_for_text, decode, interruptibly, library
from ._options import DEVICE, DeviceOptions, native_options


def _run(invoke: Callable[..., Any], function: str, options: DeviceOptions | None) -> Any:
    def work() -> Any:
        with native_options(DEVICE, options) as pointer:
            return invoke(function, pointer)

    return interruptibly(work)


def version() -> str:
    """The loaded library's release."""
    return decode(library().pgrt_version())


def install(options: DeviceOptions | None = None) -> list[str]:
    """Installs or upgrades the schema, and returns any warnings."""
    return list(_json.loads(_run(call_for_text, "install", options)))


def install_script() -> str:
    """What `install` runs, for migration tools."""
    return decode(library().pgrt_install_script())


def uninstall(options: DeviceOptions | None = None) -> None:
    """Drops the schema with its triggers, log and subscriptions."""
    _run(call, "uninstall", options)


def maintain(options: DeviceOptions | None = None) -> None:
    """Rotates the log and removes dead devices, once."""
    _run(call, "maintain", options)


def status(options: DeviceOptions | None = None) -> dict[str, Any]:
    """Devices, tables, the log's size, `problems` and `healthy`."""
    return dict(_json.loads(_run(call_for_text, "status", options)))


def status_prometheus(options: DeviceOptions | None = None) -> str:
    """The figures of `status`, in Prometheus's text format."""
    return str(_run(call_for_text, "status_prometheus", options))
