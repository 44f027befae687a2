# shellcheck shell=bash
# For test scripts that use Python's unittest.

# shellcheck source=scripts/lib/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

# run_python_tests FOLDER
# Runs under PYTHON, which is the system's by default.
run_python_tests() {
  [[ -n ${PG_BINDIR:-} && -n ${PGDATA:-} ]] || die "no Postgres: run this through scripts/test"
  "${PYTHON:-python3}" -B "$PGRT_ROOT/tests/pysupport/run_tests.py" "$1"
}
