"""Runs the commands of docs/operations.md on a database that release 1.0 has filled."""

import json
import re
import subprocess
from pathlib import Path

from command import PGRT
from database import BUILD, PSQL, ROOT, run_sql
from old_release import OLD_PGRT, TRUTH, OldReleaseTest, spec_of

SECRETS = ("crm.example", "claimed-team", "only-in-the-log")


class RecipesTest(OldReleaseTest):
    def setUp(self) -> None:
        super().setUp()
        self.watch(OLD_PGRT, [spec_of("commented")]).watch.stop()
        self.sql("""
            INSERT INTO postg_realtime.subscriptions
              (worker_device_id, name, topic, role, settings, additional_data)
            VALUES ('hooks', 'crm', 'public.guarded.*', 'member', '{"app.team": "claimed-team"}',
                    '{"url": "https://crm.example/hook"}');
            SET ROLE keeper;
            CREATE TABLE passing (secret text);
            SELECT postg_realtime.make_subscribable('passing');
            INSERT INTO passing VALUES ('only-in-the-log');
            DELETE FROM passing""")
        self.copy = self.database + "_copy"
        self.addCleanup(run_sql, "postgres", f"DROP DATABASE IF EXISTS {self.copy} WITH (FORCE)")
        run_sql("postgres", f"CREATE DATABASE {self.copy} OWNER keeper")

    def follow(self, heading: str) -> Path:
        """Runs the commands under the heading. Returns the folder of the files that they wrote."""
        manual = (ROOT / "docs/operations.md").read_text()
        block = re.search(rf"^#+ {heading}\n[^#]*?^```text\n(.*?)^```", manual, re.M | re.S)
        assert block is not None, heading
        folder = self.new_folder()
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", block[1]], cwd=folder, capture_output=True,
            text=True, env={**self.environment, "SOURCE": self.database, "TARGET": self.copy,
                            "PATH": f"{BUILD}:{PSQL.parent}:{self.environment['PATH']}"})
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return folder

    def secrets_in_copy(self) -> list[str]:
        dump = subprocess.check_output([PSQL.with_name("pg_dump"), self.copy], text=True)
        return [secret for secret in SECRETS if secret in dump]

    def assert_copy_delivers(self) -> None:
        self.database = self.environment["PGDATABASE"] = self.copy
        self.assertIn("Healthy.", self.pgrt("status").stdout)
        copies = self.watch(PGRT, [spec_of(table) for table in TRUTH], "--dsn=user=reader")
        self.stop_writers([])
        self.assert_whole(copies)
        self.pgrt("watch", "dismissed", status=1)

    def test_a_backup_keeps_permanent_subscriptions(self) -> None:
        self.follow("Upgrading from 1.0")
        self.follow("Backups")
        self.assertEqual(self.secrets_in_copy(), ["crm.example", "claimed-team"])
        self.assert_copy_delivers()

    def test_a_dump_of_release_1_0_restores_and_upgrades(self) -> None:
        self.follow("Backups")
        self.assertEqual(self.secrets_in_copy(), ["crm.example", "claimed-team"])
        self.assert_copy_delivers()

    def test_a_staging_copy_has_no_log_claims_or_webhook_targets(self) -> None:
        self.follow("Upgrading from 1.0")
        self.sql("INSERT INTO dismissed VALUES (5)")
        [dump] = self.follow("Staging copies").iterdir()
        text = subprocess.check_output([PSQL.with_name("pg_restore"), "--file=-", dump], text=True)
        self.assertEqual([secret for secret in SECRETS if secret in text], [])
        self.assertEqual(run_sql(self.copy, "SELECT id FROM dismissed"), "5")
        self.assert_copy_delivers()

    def test_a_test_database_captures_as_its_source_does(self) -> None:
        self.follow("Upgrading from 1.0")
        self.follow("Test databases")
        self.assertEqual(self.secrets_in_copy(), [])
        self.assert_copy_delivers()

    def test_a_schema_only_dump_of_release_1_0_names_what_it_has_lost(self) -> None:
        pg_dump = PSQL.with_name("pg_dump")
        run_sql(self.copy, subprocess.check_output([pg_dump, "-s", self.database], text=True))
        self.database = self.environment["PGDATABASE"] = self.copy
        self.assertIn("tables has lost rows", self.pgrt("install").stderr)
        problems = json.loads(self.pgrt("status", "--json", status=2).stdout)["problems"]
        self.assertRegex("\n".join(problems), "public.guarded .*call make_subscribable again")
        self.sql("SELECT postg_realtime.make_subscribable('guarded')")
        copies = self.watch(PGRT, [spec_of("guarded")], "--dsn=user=reader")
        self.stop_writers([])
        self.assert_whole(copies)
