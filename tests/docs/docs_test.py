"""Runs the manual: its programs, and each page's SQL in order."""

import re
import shlex
import subprocess
import tempfile
import textwrap
import time
import unittest
from pathlib import Path

from database import BUILD, PATIENCE, ROOT, DatabaseTest, run_sql

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
C_COMPILER = ["gcc", "-std=c99", "-pedantic", "-xc"]
CPP_COMPILER = ["g++", "-std=c++20", "-xc++"]


def code_blocks(page: Path, *languages: str) -> list[str]:
    blocks = re.findall(r"^( *)```(\S*)\n(.*?)^\1```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(code) for _, language, code in blocks if language in languages]


def package_flags(package: str) -> list[str]:
    """Meson describes the library in the build folder by these files."""
    return shlex.split(subprocess.check_output(
        ["pkg-config", f"--with-path={BUILD}/meson-uninstalled", "--cflags", "--libs", package],
        text=True))


class PageTest(DatabaseTest):
    def __init__(self, label: str) -> None:
        super().__init__()
        self.label = label

    def id(self) -> str:
        return self.label

    def __str__(self) -> str:
        return self.label

    def setUp(self) -> None:
        super().setUp()
        self.create_contacts()
        subprocess.run([str(BUILD / "pgrt"), "install"], env=self.environment, check=True,
                       stdout=subprocess.DEVNULL)
        self.sql("SELECT postg_realtime.make_subscribable('app.contacts')")


class SqlTest(PageTest):
    def __init__(self, label: str, blocks: list[str]) -> None:
        super().__init__(label)
        self.blocks = blocks

    def setUp(self) -> None:
        # Roles outlive a database, and two pages may create the same one.
        self.addCleanup(run_sql, "postgres", r"""
            SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384 \gexec""")
        super().setUp()
        self.sql("CREATE ROLE app_user; CREATE ROLE app_device LOGIN")

    def runTest(self) -> None:
        for block in self.blocks:
            self.sql(block)


class ProgramTest(PageTest):
    """A program passes if it prints a contact that was inserted, and does not fail."""

    def __init__(self, label: str, compiler: list[str], package: str, source: str) -> None:
        super().__init__(label)
        self.compiler, self.package, self.source = compiler, package, source

    def runTest(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        program, output = folder / "program", folder / "output"
        compiled = subprocess.run(
            [*self.compiler, "-Wall", "-Wextra", "-Werror", "-", "-o", str(program),
             *package_flags(self.package), f"-Wl,-rpath,{BUILD}"],
            input=self.source, capture_output=True, text=True)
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


def load_tests(loader: unittest.TestLoader, found: unittest.TestSuite,
               pattern: str) -> unittest.TestSuite:
    suite = unittest.TestSuite()
    for page in PAGES:
        if blocks := code_blocks(page, "sql"):
            suite.addTest(SqlTest(f"the SQL of {page.name}", blocks))
        for languages, compiler, package in [(["c"], C_COMPILER, "pgrt"),
                                             (["cpp", "c++"], CPP_COMPILER, "pgrt-cpp")]:
            for source in code_blocks(page, *languages):
                if re.search(r"\bint main\(", source):
                    label = f"{page.name}: {source.splitlines()[0]}"
                    suite.addTest(ProgramTest(label, compiler, package, source))
    return suite
