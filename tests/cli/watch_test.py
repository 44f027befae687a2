import json
import select
import signal
import tempfile
from typing import Any

from command import PGRT, CommandTest, Running
from database import PATIENCE, run_sql, wait_until

ACME = '{"table": "app.contacts", "condition": {"org_id": "acme"}}'
PERMANENT = ["--device=audit", '{"table": "app.contacts", "name": "all"}']


def names(batch: Any) -> list[str]:
    return [item["row"]["name"] for item in batch["items"]]


class WatchTest(CommandTest):
    def setUp(self) -> None:
        super().setUp()
        self.create_contacts()

    def watch(self, *arguments: str, ready: int = 1) -> Running:
        running = self.start(PGRT, "watch", *arguments)
        self.assertEqual([running.batch()["kind"] for _ in range(ready)], ["ready"] * ready)
        return running

    def spec_file(self, content: bytes) -> str:
        file = tempfile.NamedTemporaryFile()
        self.addCleanup(file.close)
        file.write(content)
        file.flush()
        return file.name

    def count_subscriptions(self) -> int:
        return int(self.sql("SELECT count(*) FROM postg_realtime.subscriptions"))

    def test_each_spec_gets_its_own_changes_at_once(self) -> None:
        watch = self.watch("app.contacts", ACME, ready=2)
        self.add_contact("Bo", org="globex")
        batch = watch.batch()
        self.assertEqual((batch["spec"], names(batch)), (1, ["Bo"]))
        self.add_contact("Ada")
        self.assertEqual({b["spec"]: names(b) for b in (watch.batch(), watch.batch())},
                         {1: ["Ada"], 2: ["Ada"]})

    def test_the_pool_size_is_checked_and_one_connection_will_do(self) -> None:
        self.assertIn("pool_size", self.pgrt("watch", "--pool_size=0", ACME, status=1).stderr)
        watch = self.watch("--pool_size=1", '{"table": "app.contacts", "initial": true}')
        self.add_contact("Ada")
        self.assertEqual(names(watch.batch()), ["Ada"])

    def test_a_live_query_prints_places_and_marks_and_is_explained(self) -> None:
        self.add_contact("Bo")
        spec = json.dumps({"table": "app.contacts", "columns": ["name"], "marks": True,
                           "order_by": [{"name": "asc"}], "limit": 1})
        watch = self.start(PGRT, "watch", "--explain", "--live_level=1", "{", spec)
        refusal, rows, ready = watch.batch(), watch.batch(), watch.batch()
        self.assertEqual((refusal["kind"], names(rows), rows["items"][0]["index"]),
                         ("error", ["Bo"], 0))
        self.assertEqual((ready["level"], [read["table"] for read in ready["dependencies"]]),
                         ("refresh", ["app.contacts"]))

        text = self.start(PGRT, "watch", "--text", "--explain", spec)
        for line in (r'initial .*"Bo"} at 0$', "ready", r"level +\w+$",
                     r"reads +app.contacts through the query, narrowed by \w+$"):
            self.assertRegex(text.line(), line)
        self.add_contact("Ada")
        changes = (line for line in iter(text.line, "") if " mark " not in line)
        self.assertRegex(next(changes), r'leave .*"Bo"}$')
        self.assertRegex(next(changes), r'enter .*"Ada"} at 0$')
        self.assertRegex(text.line(), "mark +app.contacts$")

    def test_a_live_query_with_too_many_rows_fails(self) -> None:
        self.add_contact("Ada")
        self.add_contact("Bo")
        done = self.pgrt("watch", "--max_live_rows=1", '{"table": "app.contacts", "live": true}',
                         status=1)
        self.assertIn("max_live_rows", done.stderr)

    def test_a_signal_closes_cleanly(self) -> None:
        for how in (signal.SIGINT, signal.SIGTERM):
            watch = self.watch(ACME)
            self.assertEqual(self.count_subscriptions(), 1)
            self.assertEqual(watch.stop(how), 0)
            self.assertEqual([batch["kind"] for batch in watch.remaining_batches()], ["closed"])
            self.assertEqual((watch.errors(), self.count_subscriptions()), ("", 0))
        self.assertIn("No devices in use.", self.pgrt("status").stdout)

    def test_an_idle_watch_ends_when_its_reader_goes(self) -> None:
        watch = self.watch(ACME)
        watch.close_output()
        self.assertEqual((watch.wait(), watch.errors(), self.count_subscriptions()), (0, "", 0))

    def test_a_named_spec_goes_on_after_what_was_written(self) -> None:
        watch = self.watch(*PERMANENT)
        self.add_contact("Ada")
        self.assertEqual(names(watch.batch()), ["Ada"])
        watch.stop()
        self.add_contact("Bo")
        self.assertEqual(names(self.watch(*PERMANENT).batch()), ["Bo"])

    def test_a_half_written_batch_comes_again(self) -> None:
        for reader_leaves in (True, False):
            watch = self.watch(*PERMANENT)
            self.add_contact("x" * 2_000_000)
            self.assertTrue(select.select([watch.output], [], [], PATIENCE)[0])
            if reader_leaves:
                watch.close_output()
            self.assertEqual(watch.wait() if reader_leaves else watch.stop(), 0)
            again = self.watch(*PERMANENT)
            self.assertEqual([len(name) for name in names(again.batch())], [2_000_000])
            again.stop()

    def test_a_full_disk_or_a_closed_output_is_an_error_and_loses_nothing(self) -> None:
        self.watch(*PERMANENT).stop()
        self.add_contact("Ada")
        for redirection, cause in [(">/dev/full", "No space left"), ("<&- >&-", "Bad file")]:
            watch = self.start("sh", "-c", f'exec "$@" {redirection}', "sh",
                               PGRT, "watch", *PERMANENT)
            self.assertEqual(watch.wait(), 1)
            self.assertIn(f"cannot write to standard output: {cause}", watch.errors())
        self.assertEqual(names(self.watch(*PERMANENT).batch()), ["Ada"])

    def test_initial_rows_and_resuming(self) -> None:
        self.add_contact("Ada")
        watch = self.watch('{"table": "app.contacts", "initial": true}', ready=0)
        self.assertEqual(names(watch.batch()), ["Ada"])
        spec = json.dumps({"table": "app.contacts", "after": watch.batch()["position"]})
        watch.stop()
        self.add_contact("Bo")
        self.assertEqual(names(self.watch(spec).batch()), ["Bo"])

    def test_a_spec_file_may_have_a_bom_crlf_and_blank_lines(self) -> None:
        content = f"\ufeff{ACME}\r\n\r\n \t\r\n  app.contacts \r\n\ufeff{ACME}".encode()
        watch = self.watch("--specs", self.spec_file(content), ready=3)
        self.add_contact("Ada")
        self.assertEqual(sorted(watch.batch()["spec"] for _ in range(3)), [1, 2, 3])

    def test_utf16_is_refused_by_name(self) -> None:
        path = self.spec_file(ACME.encode("utf-16"))
        self.assertIn("save it as UTF-8", self.pgrt("watch", "--specs", path, status=1).stderr)

    def test_refused_specs_leave_the_others_running(self) -> None:
        path = self.spec_file(b'\n{"table": \n{"ta\\"b\\u001b": 1}\nnope\ncaf\xe9\n{"\xe9": 1}')
        watch = self.watch(ACME, "--specs", path, ready=0)
        answers = {batch["spec"]: batch.get("code") for batch in (watch.batch() for _ in range(6))}
        self.assertEqual(answers, {1: None, 4: "not_found",
                                   **dict.fromkeys([2, 3, 5, 6], "invalid_argument")})
        self.assertIn(f"{path}:2: malformed JSON spec: write one whole object", watch.errors())
        self.assertNotIn("\x1b", watch.errors())
        self.add_contact("Ada")
        self.assertEqual(names(watch.batch()), ["Ada"])
        self.assertEqual(watch.stop(), 0)

    def test_it_fails_once_all_specs_have(self) -> None:
        self.sql("CREATE TABLE plain (id int)")
        done = self.pgrt("watch", "--specs=-", stdin="{\nplain\n", status=1)
        self.assertEqual([json.loads(line)["code"] for line in done.stdout.splitlines()],
                         ["invalid_argument", "failed_precondition"])

    def test_a_named_spec_needs_a_device(self) -> None:
        self.assertIn("--device", self.pgrt("watch", PERMANENT[1], status=1).stdout)
        self.assertEqual(self.count_subscriptions(), 0)

    def test_a_second_watch_on_one_device_fences_the_first(self) -> None:
        first = self.watch(*PERMANENT)
        self.watch(*PERMANENT)
        self.assertEqual((first.batch()["code"], first.wait()), ("aborted", 1))

    def test_an_outage_is_a_warning(self) -> None:
        watch = self.watch(ACME)
        run_sql("postgres", f"""ALTER DATABASE {self.database} ALLOW_CONNECTIONS false;
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = '{self.database}'""")
        wait_until("a warning", lambda: "pgrt: warning: " in watch.errors())
        run_sql("postgres", f"ALTER DATABASE {self.database} ALLOW_CONNECTIONS true")
        self.add_contact("Ada")
        self.assertEqual(names(watch.batch()), ["Ada"])

    def test_a_warning_follows_ready(self) -> None:
        self.pgrt("install")
        spec = json.dumps({"table": "app.contacts", "role": self.create_member_role()})
        watch = self.start(PGRT, "watch", "--text", spec)
        self.assertIn("#1 ready", watch.line())
        self.assertRegex(watch.line(), "#1 warning +a policy of app.contacts reads tables")

    def test_deep_json_and_vast_numbers_are_printed_as_they_are(self) -> None:
        self.sql("ALTER TABLE app.contacts ADD doc json")
        watches = [self.start(PGRT, "watch", form, ACME) for form in ("--json", "--text")]
        for watch in watches:
            self.assertIn("ready", watch.line())
        doc = "[" * 5000 + "1e9999999999999999999" + "]" * 5000
        for change in ("INSERT INTO app.contacts (org_id, name, doc) VALUES ('acme', 'Ada', '%s')",
                       "UPDATE app.contacts SET doc = '[%s]'"):
            self.sql(change % doc)
            for watch in watches:
                self.assertIn(doc, watch.line())

    def test_a_terminal_gets_readable_lines_and_no_control_characters(self) -> None:
        text = self.start(PGRT, "watch", ACME, terminal=True)
        as_json = self.start(PGRT, "watch", "--json", ACME, terminal=True)
        self.assertRegex(text.line(), r"^\d\d:\d\d:\d\d\.\d{3} #1 ready +app\.contacts where ")
        self.assertEqual(as_json.batch()["kind"], "ready")
        self.add_contact("é\x1b\x7f\x9b\u202e\u200f😀")
        for watch in (text, as_json):
            self.assertIn(r'"é\u001b\u007f\u009b\u202e\u200f😀"', watch.line())
        self.sql("UPDATE app.contacts SET phone = '1'; TRUNCATE app.contacts")
        self.assertIn('update   app.contacts {"id":1} set {"phone":"1"}', text.line())
        self.assertIn("truncate app.contacts", text.line())
