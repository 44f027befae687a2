import asyncio

import pgrt
from binding_case import BindingTest, column
from database import PATIENCE


class WritesTest(BindingTest):
    def write(self, name: str) -> str:
        return self.sql(f"""INSERT INTO app.contacts (name) VALUES ('{name}')
                            RETURNING pg_current_xact_id()""")

    def test_an_awaited_mark_follows_the_write_whether_or_not_it_matched(self) -> None:
        subscription = self.subscribe({"table": "app.contacts", "condition": {"name": "Ada"}})
        names = []

        async def read() -> None:
            async for batch in self.stream:
                names.extend(column(batch))

        async def write() -> None:
            reader = asyncio.create_task(read())
            for name in ("Ada", "Bo"):
                earlier, txid = subscription.position, self.write(name)
                subscription.mark().cancel()
                position = await asyncio.wait_for(subscription.mark(), PATIENCE)
                self.assertEqual(names, ["Ada"])
                self.assertTrue(pgrt.position_includes(position, txid))
                self.assertFalse(pgrt.position_includes(earlier, int(txid)))
            self.stream.close()
            await reader

        asyncio.run(write())

    def test_a_mark_fails_with_its_subscription_or_stream(self) -> None:
        refused = self.stream.subscribe("app.contacts")
        self.take("ready")
        refused.pause()
        mark = refused.mark()
        refused.cancel()
        self.take("closed")
        self.assertRaisesRegex(pgrt.Error, "closed", mark.result, 0)
        self.assertRaisesRegex(pgrt.Error, "ended", refused.mark)
        unread = self.subscribe().mark()
        self.stream.close()
        self.assertRaisesRegex(pgrt.Error, "closed", unread.result, 0)
        self.assertRaisesRegex(pgrt.Error, "garbled", pgrt.position_includes, "x", 1)
        for txid in (-1, 2 ** 64 + 1, "one", 1.5):
            self.assertRaisesRegex(pgrt.Error, "txid", pgrt.position_includes, "x", txid)

    def test_a_delete_names_its_writer_and_counts_until_it_is_acknowledged(self) -> None:
        self.write("Ada")
        self.device.make_subscribable("app.contacts", {"context": ["app.user_id", "app.unset"]})
        audit = self.subscribe({"table": "app.contacts", "context": True})
        self.sql("SET app.user_id = 7; DELETE FROM app.contacts")
        batch = self.take("events")
        self.assertEqual(batch.items[0].context, {"app.user_id": "7", "app.unset": None})
        self.assertGreater(audit.statistics()["oldest_unacknowledged_ms"], 0)
        self.stream.ack(batch)
        self.assertIn('pgrt_oldest_unacknowledged_seconds{device="python"} 0.000\n',
                      self.device.to_prometheus())
        self.assertIn("pgrt_database_tables 1\n", pgrt.status_prometheus({"dsn": self.dsn}))
