from typing import Any

import pgrt
from database import PATIENCE, DatabaseTest


def column(batch: pgrt.Batch, name: str = "name") -> list[Any]:
    return [(item.row or {})[name] for item in batch.items]


class BindingTest(DatabaseTest):
    def setUp(self) -> None:
        super().setUp()
        self.create_contacts()
        self.open()

    def open(self) -> None:
        self.device = self.enterContext(pgrt.Device({"dsn": self.dsn, "device_id": "python"}))
        self.stream = self.enterContext(self.device.open_stream({"retry_min_ms": 1}))

    def take(self, kind: str) -> pgrt.Batch:
        batch = self.stream.next(PATIENCE)
        assert batch is not None and batch.kind == kind, batch
        return batch

    def subscribe(self, spec: pgrt.Spec | str = "app.contacts") -> pgrt.Subscription:
        subscription = self.stream.subscribe(spec)
        self.stream.ack(self.take("ready"))
        return subscription
