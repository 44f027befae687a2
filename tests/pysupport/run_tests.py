"""Runs the *_test.py files of the folder given, and ends on the line of totals."""

import sys
import unittest


def main() -> int:
    tests = unittest.defaultTestLoader.discover(sys.argv[1], pattern="*_test.py")
    result = unittest.TextTestRunner(stream=sys.stdout).run(tests)
    # A test with several failing subtests is one failure.
    failed = len({getattr(test, "test_case", test).id()
                  for test, _ in result.failures + result.errors + result.skipped})
    print(f"{max(result.testsRun - failed, 0)} passed, {failed} failed")
    return int(failed > 0 or result.testsRun == 0)


if __name__ == "__main__":
    sys.exit(main())
