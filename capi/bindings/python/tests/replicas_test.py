import pgrt
from binding_case import BindingTest, column
from database import wait_until


class ReplicasTest(BindingTest):
    def test_a_standby_takes_over_and_is_told_of_a_new_spec(self) -> None:
        spec: pgrt.Spec = {"table": "app.contacts", "name": "work", "shared": True}
        with pgrt.Device({"dsn": self.dsn, "lease_timeout_ms": 600_000}) as other:
            stream = self.enterContext(other.open_stream())
            holder = stream.subscribe(spec)
            wait_until("it to serve", lambda: holder.statistics()["partitions"] == [0])
            standby = self.subscribe(spec)
            self.assertEqual(standby.statistics()["state"], "standby")
            self.add_contact("Ada")
        self.assertEqual(column(self.take("events")), ["Ada"])

        spec.update({"partitions": 2, "replace": True})
        self.device.create_permanent(spec)
        self.assertIn("was replaced", str(self.take("error").error))
        [unserved] = pgrt.status({"dsn": self.dsn})["unserved_subscriptions"]
        self.assertEqual((unserved["name"], unserved["device"]), ("work", None))
