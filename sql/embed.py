"""Joins the SQL into one install statement and writes it as a C++ source file.

Usage: embed.py OUTPUT TEMPLATE UPGRADE_LOCKS PART...
"""

import sys
from pathlib import Path


def execute(part: Path) -> str:
    return f"EXECUTE $part$\n{part.read_text(encoding='utf-8')}$part$;\n"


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
