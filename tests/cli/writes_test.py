import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from command import PGRT, CommandTest
from database import ROOT, wait_until

AUDIT = '{"table": "app.contacts", "name": "audit", "context": true}'


class WritesTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.create_contacts()
        self.pgrt("install")
        self.sql("SELECT postg_realtime.make_subscribable('app.contacts', context => '{app.who}')")

    def samples(self, text: str) -> dict[str, float]:
        """By name and labels, of text that promtool finds nothing wrong with."""
        checked = subprocess.run([os.environ["PROMTOOL"], "check", "metrics"], input=text,
                                 capture_output=True, encoding="utf-8")
        self.assertEqual((checked.returncode, checked.stdout + checked.stderr), (0, ""))
        pairs = re.findall(r"^(pgrt_.*) (\S+)$", text, re.MULTILINE)
        self.assertEqual(len(pairs), len(dict(pairs)))
        return {name: float(value) for name, value in pairs}

    def test_until_mark_prints_what_has_committed_and_exits(self) -> None:
        def run(*arguments: str, status: int = 0) -> str:
            return self.pgrt("watch", "--until_mark", "--device=cron", AUDIT, *arguments,
                             status=status).stdout

        batches = [json.loads(line) for line in run().splitlines()]
        self.assertEqual([batch["kind"] for batch in batches], ["ready", "mark", "closed"])
        txid = self.sql("""SET app.who = 7; INSERT INTO app.contacts (name) VALUES ('Ada')
                           RETURNING pg_current_xact_id()""")
        self.assertRegex(run("--text"), r'insert .*"Ada".* by \{"app.who":"7"\}\n.* mark ')
        shared = '{"table": "app.contacts", "name": "all", "shared": true}'
        refusal, *later = [json.loads(line) for line in run(shared, status=1).splitlines()]
        self.assertIn("another replica", refusal["message"])
        self.assertEqual([batch["kind"] for batch in later], ["ready", "mark", "closed"])

        self.assertEqual(self.pgrt("includes", batches[1]["position"], txid).stdout, "false\n")
        self.assertEqual(self.pgrt("includes", later[1]["position"], txid).stdout, "true\n")
        self.assertIn("garbled", self.pgrt("includes", "x", txid, status=1).stderr)
        self.assertIn("pg_current_xact_id", self.pgrt("includes", "x", "y", status=1).stderr)

    def test_prometheus_learns_of_a_reader_that_hangs(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        file = folder / "pgrt.prom"
        device, label = 'a"b\\c\nd é', r'device="a\"b\\c\nd é"'
        shared = '{"table": "app.contacts", "name": "hooks", "shared": true}'
        watch = self.start(PGRT, "watch", f"--device={device}", f"--prometheus_file={file}",
                           AUDIT, shared)
        self.assertEqual([watch.batch()["kind"] for _ in range(2)], ["ready", "ready"])
        self.sql("INSERT INTO app.contacts (name) VALUES (repeat('x', 200000))")
        wait_until("the age to grow", lambda: re.search('"audit"} (?!0.000)', file.read_text()))
        own = self.samples(file.read_text())
        self.assertGreater(own[f"pgrt_oldest_unacknowledged_seconds{{{label}}}"], 0)
        self.assertEqual(own[f"pgrt_subscriptions{{{label}}}"], 2)

        self.sql("ALTER TABLE app.contacts DISABLE TRIGGER USER")
        text = self.pgrt("status", "--prometheus").stdout
        status = self.samples(text + file.read_text())
        self.assertGreater(status["pgrt_database_problems"], 0)
        self.assertGreater(status[f"pgrt_database_device_lag_seconds{{{label}}}"], 0)
        self.assertGreater(status['pgrt_database_shared_lag_seconds{subscription="hooks"}'], 0)
        manual = (ROOT / "docs/monitoring.md").read_text()
        for name in re.findall(r"\bpgrt_(?!device_|status_)\w*[a-z]\b", manual):
            self.assertIn(name, {sample.partition("{")[0] for sample in status})
        watch.close_output()
        self.assertEqual(watch.wait(), 0)
        self.assertEqual(list(folder.iterdir()), [])

        for path, cause in ((folder, "not a regular file"), (folder / "no/file", "No such file")):
            refused = self.pgrt("watch", f"--prometheus_file={path}", "app.contacts", status=1)
            self.assertIn(cause, refused.stderr)
        self.assertIn("not both", self.pgrt("status", "--prometheus", "--json", status=1).stderr)
