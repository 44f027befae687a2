"""Joins the SQL into one install statement and writes it as a C++ source file.

Usage: embed.py OUTPUT TEMPLATE UPGRADE_LOCKS PART...
"""

import re
import sys
from pathlib import Path

FUNCTION = re.compile(
    r"^(?P<head>CREATE OR REPLACE FUNCTION .*?\sAS (?P<quote>\$\w*\$)\n(?:#[^\n]*\n)*)"
    r"(?P<body>.*?)(?P=quote);$", re.MULTILINE | re.DOTALL)
CALLER_CHECK = "postg_realtime.require_rightful_caller();"


def check_caller(function: re.Match[str]) -> str:
    """Makes a SECURITY DEFINER function check its caller first. See functions/base/callers.sql.

    Trigger functions run for any writer, and must check their table instead.
    """
    head, body, quote = function.group("head", "body", "quote")
    if "SECURITY DEFINER" not in head or "RETURNS trigger" in head:
        return function.group()
    if "LANGUAGE sql" in head:
        return f"{head}  SELECT {CALLER_CHECK}\n{body}{quote};"
    # An outer block, as the function's own may call others while it declares its variables.
    return f"{head}BEGIN PERFORM {CALLER_CHECK}\n{body.rstrip().rstrip(';')};\nEND\n{quote};"


def execute(part: Path) -> str:
    sql = FUNCTION.sub(check_caller, part.read_text(encoding="utf-8"))
    return f"EXECUTE $part$\n{sql}$part$;\n"


def version_of(migration: Path) -> int:
    return int(migration.name.split("_")[0])


def main(output: Path, template: Path, upgrade_locks: Path, parts: list[Path]) -> None:
    migrations = sorted((p for p in parts if p.parent.name == "migrations"), key=version_of)
    functions = [p for p in parts if p.parent.parent.name == "functions"]
    version = version_of(migrations[-1])
    steps = "".join(
        f"IF installed < {version_of(m)} THEN\n{execute(m)}END IF;\n" for m in migrations
    )
    script = (
        template.read_text(encoding="utf-8")
        .replace("@VERSION@", str(version))
        .replace("@UPGRADE_LOCKS@", execute(upgrade_locks))
        .replace("@MIGRATIONS@", steps)
        .replace("@FUNCTIONS@", "".join(execute(f) for f in functions))
    )
    output.write_text(
        '#include "admin/embedded_sql.h"\n\n'
        f"const int pgrt::internal::kSchemaVersion = {version};\n"
        f'const char* const pgrt::internal::kInstallScript = R"pgrt_sql({script})pgrt_sql";\n',
        encoding="utf-8",
    )


if __name__ == "__main__":
    paths = [Path(name) for name in sys.argv[1:]]
    main(paths[0], paths[1], paths[2], paths[3:])
