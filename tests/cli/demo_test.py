import re
import signal
import tempfile
from pathlib import Path

from command import CommandTest, Running
from database import ROOT

DEMO = str(ROOT / "scripts/demo")


def read_until(running: Running, text: str) -> None:
    if not any(text in line for line in iter(running.line, "")):
        raise AssertionError(f"no line has {text!r}; standard error has: {running.errors()}")


class DemoTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)
        self.scratch.chmod(0o711)
        self.environment["TMPDIR"] = folder.name

    def test_live_queries_and_feeds_show_each_subscriber_its_own_rows(self) -> None:
        demo = self.start(DEMO)
        output = "".join(iter(demo.line, ""))
        self.assertEqual(demo.wait(), 0, demo.errors())
        top_three: list[str] = []
        lists = []
        for step in output.split("\n\n")[:5]:
            for op, key, place in re.findall(r'top-3 +<- (\w+) .*?"id":(\d).*?(\d?)$', step, re.M):
                top_three = [held for held in top_three if held != key]
                if op != "leave":
                    top_three.insert(int(place), key)
            lists.append("".join(top_three))
        self.assertEqual(lists, ["123", "142", "423", "", "5"])
        self.assertEqual(re.findall(r'"count":(\d)', output), ["4", "3", "0", "1"])

        seen = re.findall(r'(\w+) +<- (\w+) +\S+ \{"id":(\d)', output)
        self.assertEqual([op + key for org, op, key in seen if org == "acme"],
                         ["insert2", "update2", "enter3", "delete2", "insert1"])
        self.assertEqual([op + key for org, op, key in seen if org == "globex"],
                         ["insert3", "leave3"])
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_an_interrupted_demo_leaves_no_server(self) -> None:
        demo = self.start(DEMO, terminal=True)
        read_until(demo, "ready")
        self.assertEqual(len(list(self.scratch.glob("*/data/postmaster.pid"))), 1)
        self.assertEqual(demo.stop(signal.SIGINT), 130)
        self.assertEqual(list(self.scratch.iterdir()), [])

    def test_a_users_table_is_watched_and_left_as_it_was(self) -> None:
        self.sql('CREATE TABLE "Bo\'s" (id int PRIMARY KEY)')
        demo = self.start(DEMO, self.dsn, '"Bo\'s"')
        read_until(demo, "ready")
        self.sql('INSERT INTO "Bo\'s" VALUES (7)')
        read_until(demo, '{"id":7}')
        demo.stop(signal.SIGINT)
        self.assertFalse(self.has_schema())

    def test_capture_that_was_there_before_is_kept(self) -> None:
        self.create_contacts()
        self.pgrt("install")
        self.sql("SELECT postg_realtime.make_subscribable('app.contacts', row_filter => 'id > 5')")
        demo = self.start(DEMO, self.dsn, "app.contacts")
        read_until(demo, "ready")
        demo.stop()
        self.assertIn("id > 5", self.pgrt("status").stdout)

    def test_an_unknown_table_changes_nothing(self) -> None:
        demo = self.start(DEMO, self.dsn, "nope")
        self.assertEqual(demo.wait(), 1)
        self.assertIn("there is no table nope", demo.errors())
        self.assertFalse(self.has_schema())
