"""Runs programs as a user's shell would."""

import json
import os
import select
import signal
import subprocess
import tempfile
from typing import Any

from database import BUILD, PATIENCE, DatabaseTest

PGRT = str(BUILD / "pgrt")


class Running:
    """A program whose output is read a line at a time."""

    def __init__(self, command: list[str], environment: dict[str, str], terminal: bool) -> None:
        self.output, write_end = os.openpty() if terminal else os.pipe()
        self._errors = tempfile.TemporaryFile()
        self._unread = b""
        self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL,
                                        stdout=write_end, stderr=self._errors)
        os.close(write_end)

    def line(self) -> str:
        """The next line, or an empty string at the end."""
        while b"\n" not in self._unread:
            if not select.select([self.output], [], [], PATIENCE)[0]:
                raise AssertionError(f"no output; standard error has: {self.errors()}")
            chunk = os.read(self.output, 4096)
            if not chunk:
                return ""
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode() + "\n"

    def batch(self) -> Any:
        line = self.line()
        if not line:
            raise AssertionError(f"the output ended; standard error has: {self.errors()}")
        return json.loads(line)

    def remaining_batches(self) -> list[Any]:
        return [json.loads(line) for line in iter(self.line, "")]

    def errors(self) -> str:
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def close_output(self) -> None:
        if self.output >= 0:
            os.close(self.output)
        self.output = -1

    def wait(self) -> int:
        return self.process.wait(PATIENCE)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.wait()

    def discard(self) -> None:
        self.close_output()
        try:
            self.stop()
        finally:
            self.process.kill()
            self._errors.close()


class CommandTest(DatabaseTest):
    def pgrt(self, *arguments: str, status: int = 0,
             stdin: str = "") -> "subprocess.CompletedProcess[str]":
        done = subprocess.run([PGRT, *arguments], env=self.environment, input=stdin,
                              capture_output=True, encoding="utf-8", errors="replace",
                              timeout=PATIENCE)
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def start(self, *command: str, terminal: bool = False) -> Running:
        running = Running(list(command), self.environment, terminal)
        self.addCleanup(running.discard)
        return running

    def has_schema(self) -> bool:
        return self.sql("SELECT to_regnamespace('postg_realtime') IS NOT NULL") == "t"
