"""A database that release 1.0 has installed and filled, and what runs beside its upgrade."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from command import CommandTest, Running
from database import PATIENCE, PSQL, run_sql, wait_until

OLD_RELEASE = Path(os.environ["PGRT_OLD_RELEASE"])
OLD_PGRT = str(OLD_RELEASE / "build/pgrt")
HERE = Path(__file__).parent

# What a subscriber of each table of fill.sql must hold.
TRUTH = {
    "plain": "SELECT * FROM plain",
    "parted": "SELECT * FROM parted",
    "filtered": "SELECT * FROM filtered WHERE n % 2 = 0",
    "listed": "SELECT id, n FROM listed",
    "commented": "SELECT * FROM commented",
    "replicated": "SELECT * FROM replicated",
    "staged": "SELECT * FROM staged",
    "guarded": "SELECT id, n FROM guarded WHERE team = 'red'",
}
# `write_all` with this id is a test's last write.
LAST_ID = 1000


def spec_of(table: str, **keys: Any) -> dict[str, Any]:
    identity = {"role": "member", "settings": {"app.team": "red"}} if table == "guarded" else {}
    return {"table": table, **identity, **keys}


class Copies:
    """A `pgrt watch`, and the rows that its specs have received. Any gap or end fails the test."""

    def __init__(self, watch: Running, specs: list[dict[str, Any]]) -> None:
        self.watch = watch
        self.specs = specs
        self.rows: list[dict[int, Any]] = [{} for _ in specs]
        self.positions: dict[int, str] = {}
        self._item_ids: set[tuple[int, str]] = set()
        while len(self.positions) < len(specs):
            self._apply(watch.batch())

    def read_through(self, row_id: int) -> None:
        while not all(row_id in rows for rows in self.rows):
            self._apply(self.watch.batch())

    def _apply(self, batch: Any) -> None:
        index = batch["spec"] - 1
        if batch["kind"] not in ("ready", "events"):
            raise AssertionError(f"{self.specs[index]} got {batch}")
        self.positions[index] = batch["position"]
        rows = self.rows[index]
        for item in batch.get("items", []):
            row_id = item["row"]["id"]
            # Each item must follow from the one before, so that none can be missing.
            if (index, item["id"]) in self._item_ids or rows.get(row_id) != (
                    item["row"] if item["op"] == "delete" else item.get("old")):
                raise AssertionError(f"{self.specs[index]} got {item} after {rows.get(row_id)}")
            self._item_ids.add((index, item["id"]))
            if item["op"] == "delete":
                del rows[row_id]
            else:
                rows[row_id] = item["row"]


class Session:
    """A psql whose transaction stays open between calls."""

    def __init__(self, database: str) -> None:
        self.process = subprocess.Popen(
            [str(PSQL), "-XqAt", "--set=ON_ERROR_STOP=1", f"--dbname={database}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def run(self, statements: str) -> str:
        """Returns the session's process id once the statements have succeeded."""
        assert self.process.stdin is not None and self.process.stdout is not None
        print(f"{statements}; SELECT 'pid', pg_backend_pid();", file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("pid|"):
                return line.strip().removeprefix("pid|")
        raise AssertionError(f"failed: {statements}")

    def close(self) -> None:
        self.process.communicate(timeout=PATIENCE)


class OldReleaseTest(CommandTest):
    def setUp(self) -> None:
        self.addCleanup(run_sql, "postgres", "DROP ROLE IF EXISTS keeper, reader, member")
        super().setUp()
        self.sql(f"""CREATE ROLE keeper LOGIN; CREATE ROLE member;
                     CREATE ROLE reader LOGIN IN ROLE member; GRANT member TO keeper;
                     ALTER DATABASE {self.database} OWNER TO keeper""")
        self.environment["PGUSER"] = "keeper"
        self.old_pgrt("install", "--subscribable_roles=member")
        self.sql("SET ROLE keeper;" + (HERE / "fill.sql").read_text())
        self.assertEqual(self.schema_version(), 1)

    def old_pgrt(self, *arguments: str) -> str:
        done = subprocess.run([OLD_PGRT, *arguments], env=self.environment, capture_output=True,
                              text=True, timeout=PATIENCE)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def schema_version(self) -> int:
        return int(self.sql("SELECT max(version) FROM postg_realtime.migrations"))

    def new_folder(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory()))

    def session(self) -> Session:
        session = Session(self.database)
        self.addCleanup(session.close)
        return session

    def watch(self, pgrt: str, specs: list[dict[str, Any]], *flags: str) -> Copies:
        return Copies(self.start(pgrt, "watch", "--heartbeat_interval_ms=100", *flags,
                                 *map(json.dumps, specs)), specs)

    def start_writers(self) -> list[Running]:
        """Each commits until `stop_writers`, and exits with an error if a write fails."""
        return [self.start(str(PSQL), "-Xq", "--username=postgres", "--command",
                           f"CALL keep_writing({first_id})") for first_id in (100, 200)]

    def await_writes(self) -> None:
        count = "SELECT last_value FROM rounds"
        enough = int(self.sql(count)) + 10
        wait_until("more writes", lambda: int(self.sql(count)) >= enough)

    def stop_writers(self, writers: list[Running]) -> None:
        self.sql("INSERT INTO stop_writing DEFAULT VALUES")
        for writer in writers:
            self.assertEqual(writer.wait(), 0, writer.errors())
        self.sql(f"CALL write_all({LAST_ID})")

    def assert_whole(self, copies: Copies) -> None:
        copies.read_through(LAST_ID)
        for spec, rows in zip(copies.specs, copies.rows):
            truth = self.sql(f"SELECT json_agg(t ORDER BY id) FROM ({TRUTH[spec['table']]}) t")
            self.assertEqual([rows[key] for key in sorted(rows)], json.loads(truth), spec)
