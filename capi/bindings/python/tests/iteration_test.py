import asyncio
from concurrent.futures import ThreadPoolExecutor, wait
from unittest import mock

import pgrt
from binding_case import BindingTest, column
from database import PATIENCE

PERMANENT: pgrt.Spec = {"table": "app.contacts", "name": "all"}


class IterationTest(BindingTest):
    def test_a_loop_acknowledges_only_what_it_finished(self) -> None:
        self.subscribe(PERMANENT)
        self.add_contact("Ada")
        with self.assertRaises(KeyError):
            for batch in self.stream:
                if column(batch) == ["Bo"]:
                    raise KeyError
                self.add_contact("Bo")
        self.assertEqual(column(next(iter(self.stream))), ["Bo"])
        self.device.close()
        self.open()
        self.subscribe(PERMANENT)
        self.assertEqual(column(self.take("events")), ["Bo"])

    def test_a_loop_may_break_on_ready(self) -> None:
        self.add_contact("Ada")
        self.stream.subscribe({"table": "app.contacts", "initial": True})
        seen = []
        for batch in self.stream:
            seen += [(item.op, item.txid) for item in batch.items]
            if batch.kind == "ready":
                break
        self.assertEqual(seen, [("initial", 0)])
        self.assertIsNone(self.stream.next(0))

    def test_a_batch_rejected_in_a_loop_comes_again(self) -> None:
        self.subscribe()
        self.add_contact("Ada")
        batches = iter(self.stream)
        first = next(batches)
        self.stream.reject(first)
        self.assertEqual(next(batches).items, first.items)

    def test_closing_from_another_thread_ends_a_loop(self) -> None:
        self.subscribe()
        idle = self.device.open_stream()
        with ThreadPoolExecutor() as pool:
            loops = [pool.submit(lambda s: [b.kind for b in s], s) for s in (idle, self.stream)]
            idle.close()
            self.assertEqual(loops[0].result(PATIENCE), [])
            self.device.close()
            self.assertEqual(loops[1].result(PATIENCE), ["closed"])

    def test_a_reader_on_another_thread_never_sees_a_half_made_subscription(self) -> None:
        def overtaken(text: bytes) -> str:
            wait([seen], timeout=0.05)
            return text.decode()

        with ThreadPoolExecutor() as pool, mock.patch("pgrt._subscription.decode", overtaken):
            seen = pool.submit(lambda: self.take("ready").subscription.id)
            self.stream.subscribe(PERMANENT)
            self.assertEqual(seen.result(PATIENCE), "all")

    def test_a_fenced_device_raises_from_the_loop(self) -> None:
        self.subscribe()
        fenced = self.stream
        self.open()
        with self.assertRaises(pgrt.Error) as caught:
            list(fenced)
        self.assertEqual(caught.exception.code, "aborted")

    def test_asyncio_iteration_leaves_the_loop_free(self) -> None:
        async def scenario() -> None:
            queue: asyncio.Queue[pgrt.Batch] = asyncio.Queue()

            async def read() -> None:
                async for batch in self.stream:
                    queue.put_nowait(batch)

            reader = asyncio.create_task(read())
            self.stream.subscribe_nowait("app.contacts")
            self.assertEqual((await queue.get()).kind, "ready")
            await asyncio.to_thread(self.add_contact, "Ada")
            self.assertEqual(column(await queue.get()), ["Ada"])
            with self.assertRaisesRegex(pgrt.Error, "another reader"):
                await read()

            reader.cancel()
            await asyncio.wait([reader])
            reader = asyncio.create_task(read())
            await asyncio.to_thread(self.add_contact, "Bo")
            self.assertEqual(column(await queue.get()), ["Bo"])
            await asyncio.to_thread(self.stream.close)
            await reader

        asyncio.run(asyncio.wait_for(scenario(), PATIENCE))
