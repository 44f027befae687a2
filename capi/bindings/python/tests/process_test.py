import signal
import socket
import subprocess
import sys

from database import BUILD, PATIENCE, ROOT, DatabaseTest


class ProcessTest(DatabaseTest):
    def start(self, program: str) -> "subprocess.Popen[str]":
        process = self.enterContext(subprocess.Popen(
            [sys.executable, "-c", program], env=self.environment, text=True,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        self.addCleanup(process.kill)
        return process

    def run_program(self, program: str) -> str:
        return self.start(program).communicate(timeout=PATIENCE)[0]

    def press_ctrl_c(self, process: "subprocess.Popen[str]") -> None:
        process.send_signal(signal.SIGINT)
        self.assertRegex(process.communicate(timeout=PATIENCE)[0], r"KeyboardInterrupt\n\Z")
        self.assertEqual(process.returncode, -signal.SIGINT)

    def test_the_readme_example_runs_until_ctrl_c(self) -> None:
        self.create_contacts()
        self.add_contact("Ada")
        readme = (ROOT / "capi/bindings/python/README.md").read_text()
        process = self.start(readme.split("```python\n")[1].split("```")[0])
        assert process.stdout is not None
        self.assertRegex(process.stdout.readline(), "^initial .*'Ada'")
        self.add_contact("Bo")
        self.assertRegex(process.stdout.readline(), "^insert .*'Bo'")
        self.press_ctrl_c(process)
        self.assertEqual(self.sql("SELECT count(*) FROM postg_realtime.subscriptions"), "0")

    def test_ctrl_c_abandons_a_silent_server(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            silent.settimeout(PATIENCE)
            options = {"dsn": f"port={silent.getsockname()[1]}", "network_timeout_ms": 600_000}
            process = self.start(f"import pgrt; pgrt.Device({options})")
            with silent.accept()[0]:
                self.press_ctrl_c(process)

    def test_exit_closes_a_device_but_not_in_a_forked_child(self) -> None:
        self.create_contacts()
        self.assertEqual(self.run_program("""
import os, sys, warnings, pgrt
warnings.simplefilter("ignore")
device = pgrt.Device()
stream = device.open_stream()
stream.subscribe("app.contacts")
if os.fork() == 0:
    try:
        stream.next()
    except pgrt.Error as error:
        device.close()
        sys.exit(str(error))
os.wait()
print(pgrt.status()["devices"][0]["state"])
"""), "a stream does not survive fork\nactive\n")
        self.assertEqual(self.sql("SELECT count(*) FROM postg_realtime.subscriptions"), "0")

    def test_the_library_is_found_by_the_systems_search_or_named_as_missing(self) -> None:
        program = "import pgrt; print(pgrt.version())"
        self.environment.update(PGRT_LIBRARY="", LD_LIBRARY_PATH=str(BUILD))
        self.assertRegex(self.run_program(program), r"\A\d+\.\d+\.\d+\n\Z")
        self.environment["PGRT_LIBRARY"] = "/nonexistent.so"
        self.assertRegex(self.run_program(program), "/nonexistent.so.*set PGRT_LIBRARY")
