"""Postgres row changes for many filtered subscribers: the binding of libpgrt."""

from ._admin import install, install_script, maintain, status, uninstall, version
from ._batch import Batch, Item
from ._device import Device
from ._json import RawJson
from ._native import Error
from ._options import CaptureOptions, DeviceOptions, Spec, StreamOptions
from ._stream import EventStream
from ._subscription import Subscription, SubscriptionStatistics

__all__ = [
    "Batch", "CaptureOptions", "Device", "DeviceOptions", "Error", "EventStream", "Item",
    "RawJson", "Spec", "StreamOptions", "Subscription", "SubscriptionStatistics", "install",
    "install_script", "maintain", "status", "uninstall", "version",
]
