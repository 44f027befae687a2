"""Runs the manual: its programs, and each page's SQL in order."""

import re
import shlex
import subprocess
import tempfile
import textwrap
import time
from functools import partialmethod
from pathlib import Path

from database import BUILD, PATIENCE, ROOT, DatabaseTest, run_sql

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
C_COMPILER = ["gcc", "-std=c99", "-pedantic", "-xc"]
CPP_COMPILER = ["g++", "-std=c++20", "-xc++"]


def code_blocks(page: Path, *languages: str) -> list[str]:
    blocks = re.findall(r"^( *)```(\S*)\n(.*?)^\1```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(code) for _, language, code in blocks if language in languages]


def library_flags(compiler: list[str]) -> list[str]:
    """What pkg-config would give for the library in the build folder."""
    flags = [f"-I{ROOT}/include", f"-L{BUILD}", "-lpgrt", f"-Wl,-rpath,{BUILD}"]
    if compiler == CPP_COMPILER:
        flags += shlex.split(subprocess.check_output(
            ["pkg-config", "--cflags", "--libs", "absl_statusor", "absl_function_ref"], text=True))
    return flags


class ManualTest(DatabaseTest):
    """Gets a test for each example from `add_tests`."""

    def setUp(self) -> None:
        # Roles outlive a database, and two pages may create the same one.
        self.addCleanup(run_sql, "postgres", r"""
            SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384 \gexec""")
        super().setUp()
        self.create_contacts()
        subprocess.run([str(BUILD / "pgrt"), "install"], env=self.environment, check=True,
                       stdout=subprocess.DEVNULL)
        self.sql("""SELECT postg_realtime.make_subscribable('app.contacts');
                    CREATE ROLE app_user; CREATE ROLE app_device LOGIN""")

    def run_blocks(self, blocks: list[str]) -> None:
        for block in blocks:
            self.sql(block)

    def run_program(self, compiler: list[str], source: str) -> None:
        """A program passes if it prints a contact that was inserted, and does not fail."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        program, output = folder / "program", folder / "output"
        compiled = subprocess.run(
            [*compiler, "-Wall", "-Wextra", "-Werror", "-", "-o", str(program),
             *library_flags(compiler)],
            input=source, capture_output=True, text=True)
        self.assertEqual(compiled.returncode, 0, compiled.stderr)

        with output.open("w") as file, subprocess.Popen(
                ["stdbuf", "-oL", str(program)], env=self.environment, cwd=folder,
                stdin=subprocess.DEVNULL, stdout=file, stderr=file) as process:
            try:
                deadline = time.monotonic() + PATIENCE
                while (process.poll() is None and time.monotonic() < deadline
                       and "Ada Example" not in output.read_text()):
                    self.add_contact("Ada Example")
                self.assertIn(process.poll(), (None, 0), output.read_text())
            finally:
                process.kill()
        self.assertIn("Ada Example", output.read_text())


def add_tests(page: Path) -> None:
    name = "test_" + re.sub(r"\W", "_", page.stem)
    if blocks := code_blocks(page, "sql"):
        setattr(ManualTest, f"{name}_sql", partialmethod(ManualTest.run_blocks, blocks))
    for languages, compiler in [(["c"], C_COMPILER), (["cpp", "c++"], CPP_COMPILER)]:
        for number, source in enumerate(code_blocks(page, *languages), start=1):
            if re.search(r"\bint main\(", source):
                setattr(ManualTest, f"{name}_{languages[0]}_{number}",
                        partialmethod(ManualTest.run_program, compiler, source))


for manual_page in PAGES:
    add_tests(manual_page)
