import gc
import json
import uuid
from collections.abc import Callable
from datetime import date, datetime, timezone
from decimal import Context, Decimal, localcontext
from importlib import metadata, resources
from typing import Any

import pgrt
from binding_case import BindingTest, column
from database import wait_until


class ApiTest(BindingTest):
    def test_the_package_is_typed_and_matches_the_library(self) -> None:
        self.assertTrue((resources.files("pgrt") / "py.typed").is_file())
        self.assertEqual(metadata.version("pgrt"), pgrt.version())

    def test_an_update_carries_every_part(self) -> None:
        self.add_contact("Zoë")
        subscription = self.stream.subscribe("app.contacts", tag=("any", "object"))
        self.take("ready")
        txid = self.sql("UPDATE app.contacts SET phone = '1' RETURNING pg_current_xact_id()")
        batch = self.take("events")
        self.assertIs(batch.subscription, subscription)
        self.assertEqual(subscription.tag, ("any", "object"))
        (item,) = batch.items
        row = {"id": 1, "org_id": "acme", "name": "Zoë", "phone": None}
        self.assertEqual(item, pgrt.Item(item.id, "update", "app.contacts", int(txid), item.time,
                                         {"id": 1}, {**row, "phone": "1"}, row, {"phone": "1"}))
        self.assertLess(abs(datetime.now(timezone.utc) - item.time).total_seconds(), 600)
        self.assertEqual((batch.reason, batch.error), (None, None))

    def test_ready_warns_of_a_policy_that_reads_a_table(self) -> None:
        self.stream.subscribe("app.contacts")
        self.assertIsNone(self.take("ready").warning)
        self.stream.subscribe({"table": "app.contacts", "role": self.create_member_role()})
        self.assertIn("policy of app.contacts reads tables", self.take("ready").warning or "")

    def test_values_are_exact_in_both_directions(self) -> None:
        self.sql("CREATE TABLE t (big bigint, fine numeric, huge numeric, day date, u uuid,"
                 " b bytea, f float8)")
        self.device.make_subscribable("t")
        fine, u = Decimal("0.1000000000000000000000000000000001"), uuid.uuid4()
        self.subscribe({"table": "t", "condition": {
            "big": 2**53 + 1, "fine": fine, "huge": 10**5000, "day": date(2026, 1, 2), "u": u,
            "b": b"\0\xff", "f": {"_in": (0.1, float("nan"))}}})
        self.sql(f"""INSERT INTO t SELECT big, fine, 1e5000, '2026-01-02', '{u}', '\\x00ff', 'NaN'
            FROM (VALUES ({2**53}), ({2**53 + 1})) a(big), (VALUES (0.1), ({fine})) b(fine)""")
        batch = self.take("events")
        self.assertEqual((column(batch, "big"), column(batch, "fine")), ([2**53 + 1], [fine]))
        self.assertTrue(column(batch, "huge") == [10**5000])

    def test_json_that_python_cannot_hold_is_kept_as_text(self) -> None:
        self.sql("CREATE TABLE t (id int PRIMARY KEY, doc jsonb, raw json)")
        self.device.make_subscribable("t")
        self.subscribe("t")
        arrays = "[" * 12000 + r'"]\"[\\"' + "]" * 12000
        objects = '{"a":' * 12000 + "1" + "}" * 12000
        vast, digits = "1e9999999999999999999", "7" * 2_000_000
        self.sql(f"""BEGIN; SET LOCAL max_stack_depth = '6MB';
            INSERT INTO t VALUES (1, '[1]', '{{}}'), (2, '{arrays}', '{objects}'),
              (3, NULL, '[{vast}, 2]'), (4, NULL, '{digits}');
            UPDATE t SET doc = '5' WHERE id = 2; COMMIT""")
        items: list[pgrt.Item] = []
        with localcontext(Context(traps=[])):
            while len(items) < 5:
                items += self.take("events").items
        deep: dict[str, Any] = {"id": 2, "doc": pgrt.RawJson(arrays), "raw": pgrt.RawJson(objects)}
        self.assertTrue([item.row for item in items] == [
            {"id": 1, "doc": [1], "raw": {}},
            deep,
            {"id": 3, "doc": None, "raw": [pgrt.RawJson(vast), 2]},
            {"id": 4, "doc": None, "raw": Decimal(digits)},
            {**deep, "doc": 5}])
        self.assertTrue((items[4].old, items[4].patch) == (deep, {"doc": 5}))
        self.assertIn(digits, str(items))

    def test_failures_carry_a_code_and_a_cause(self) -> None:
        unknown_key: Any = {"table": "app.contacts", "colour": 1}
        cases: list[tuple[Callable[[], object], str, str]] = [
            (lambda: self.stream.subscribe("nope"), "not_found", "nope"),
            (lambda: self.stream.subscribe(unknown_key), "invalid_argument", "colour"),
            (lambda: pgrt.Device({"read_chunk_size": 0}), "invalid_argument", "read_chunk_size"),
            (lambda: self.device.make_subscribable("app.contacts\0x"), "invalid_argument", "NUL"),
        ]
        for attempt, code, cause in cases:
            with self.subTest(cause), self.assertRaisesRegex(pgrt.Error, cause) as caught:
                attempt()
            self.assertEqual(caught.exception.code, code)

    def test_gaps_and_errors_arrive_as_batches(self) -> None:
        self.subscribe()
        self.device.make_subscribable("app.contacts", {"columns": ["id", "name"]})
        self.assertEqual(self.take("gap").reason, "schema")
        self.device.remove_subscribable("app.contacts")
        self.assertIn("contacts", str(self.take("error").error))
        self.stream.subscribe_nowait("nope")
        self.assertEqual(getattr(self.take("error").error, "code"), "not_found")

    def test_concerns_reach_the_database_and_bad_ones_are_refused(self) -> None:
        self.device.make_subscribable(
            "app.contacts", {"concerns": {"org_id": "current_setting('app.org')"}})
        self.assertIn("app.org", self.sql("SELECT concerns FROM postg_realtime.tables"))
        with self.assertRaisesRegex(pgrt.Error, "bad concerns for column id"):
            self.device.make_subscribable("app.contacts", {"concerns": {"id": "1 +"}})

    def test_a_subscription_lives_until_it_is_closed(self) -> None:
        self.subscribe({"table": "app.contacts", "condition": {"org_id": "acme"}})
        gc.collect()
        self.add_contact("Ada")
        with self.take("events").subscription as subscription:
            self.assertEqual(subscription.match_mode, "indexed")
        closed = self.take("closed")
        self.assertEqual(closed.subscription.id, json.loads(closed.json)["subscription"])
        subscription.pause()
        subscription.cancel()
        self.subscribe({"table": "app.contacts", "after": subscription.position})
        self.assertEqual(column(self.take("events")), ["Ada"])

    def test_pausing_and_resuming_from_a_position(self) -> None:
        subscription = self.subscribe()
        position = subscription.position
        subscription.pause()
        self.add_contact("Ada")
        self.assertIsNone(self.stream.next(0.3))
        subscription.resume()
        self.assertEqual(column(self.take("events")), ["Ada"])
        subscription.cancel()
        subscription.resume()
        self.take("closed")
        self.subscribe({"table": "app.contacts", "after": position})
        self.assertEqual(column(self.take("events")), ["Ada"])

    def test_permanent_subscriptions_are_listed_attached_and_deleted(self) -> None:
        self.device.create_permanent({"table": "app.contacts", "name": "all"})
        self.add_contact("Ada")
        (spec,) = self.device.list_permanent()
        self.assertEqual(self.subscribe(spec).id, "all")
        self.assertEqual(column(self.take("events")), ["Ada"])
        self.device.delete_permanent("all")
        self.take("closed")
        self.assertEqual(self.device.list_permanent(), [])

    def test_a_batch_outlives_its_stream_and_device(self) -> None:
        self.subscribe()
        self.add_contact("Ada")
        batch = self.take("events")
        self.device.close()
        self.stream.close()
        self.assertEqual(column(batch), ["Ada"])
        self.assertRaisesRegex(pgrt.Error, "closed", self.stream.ack, batch)
        self.assertRaisesRegex(pgrt.Error, "closed", self.device.open_stream)

    def test_statistics_name_what_holds_a_subscription_back(self) -> None:
        device = self.enterContext(
            pgrt.Device({"dsn": self.dsn, "heartbeat_interval_ms": 50, "pool_size": 1}))
        # Nobody reads this stream, so ready and one change fill it.
        stream = self.enterContext(device.open_stream({"max_queued_items": 2}))
        subscription = stream.subscribe("app.contacts")

        def is_reported() -> bool:
            self.add_contact("Ada")
            return bool(device.statistics()["delays"])

        wait_until("a delay", is_reported)
        [delay], own = device.statistics()["delays"], subscription.statistics()
        self.assertIn("full", delay["cause"])
        self.assertEqual((delay["subscriptions"], own["state"], own["delay"]),
                         (1, "behind", delay["cause"]))
        self.assertGreaterEqual(min(delay["for_ms"], own["delayed_ms"]), 1000)
        self.assertGreater(own["unacknowledged_batches"], 0)
        subscription.close()
        self.assertEqual(subscription.statistics()["state"], "ended")

    def test_administration_and_monitoring(self) -> None:
        options: pgrt.DeviceOptions = {"dsn": self.dsn}
        self.subscribe()
        self.assertEqual(self.device.statistics()["subscriptions"], 1)
        self.device.take_logs()
        self.assertEqual(self.device.take_logs(), [])
        self.assertEqual([d["id"] for d in pgrt.status(options)["devices"]], [self.device.id])
        self.device.close()
        pgrt.uninstall(options)
        self.assertRaises(pgrt.Error, pgrt.maintain, options)
        self.sql(pgrt.install_script())
        pgrt.maintain(options)
        self.assertEqual(pgrt.install(options), [])
