"""Uses Judge0's official client as its users do. judge0client_test.go points it at a server."""

import os
import sys
import unittest
from urllib.parse import urlsplit

SERVER = urlsplit(os.environ["JUDGE0_CE_ENDPOINT"])


def refuse_other_servers(event, args):
    """The client falls back to Judge0's public service if it is not configured, which must fail here."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        address = args[1] if event == "socket.connect" else args[:2]
        if tuple(address) != (SERVER.hostname, SERVER.port):
            raise PermissionError(f"{address} is not the server under test")


sys.addaudithook(refuse_other_servers)

import judge0
from judge0 import File, Filesystem, Status, Submission

# A busy machine must not change a verdict.
PATIENT = {"wall_time_limit": 100, "cpu_time_limit": 50}


class OfficialClient(unittest.TestCase):
    def test_single_run_in_the_default_language(self):
        result = judge0.run(source_code="print('héllo', input())", stdin="wörld", **PATIENT)
        self.assertEqual((result.status, result.stdout, result.exit_code), (Status.ACCEPTED, "héllo wörld\n", 0))
        self.assertGreater(result.memory, 0)
        self.assertLessEqual(result.created_at, result.finished_at)

    def test_submit_now_and_wait_later(self):
        client = judge0.Client(SERVER.geturl(), {"X-Auth-Token": os.environ["SANDTRAIL_API_KEY"]})
        submission = judge0.async_run(client=client, source_code="echo no >&2; exit 3", language=judge0.BASH, **PATIENT)
        self.assertFalse(submission.is_done())
        judge0.wait(client=client, submissions=submission)
        self.assertEqual((submission.status, submission.stderr, submission.exit_code), (Status.RUNTIME_ERROR_NZEC, "no\n", 3))
        self.assertEqual(client.get_language(46).name, "Bash")
        self.assertEqual(len(client.get_statuses()), len(Status))

    def test_batch_in_several_languages_with_the_default_memory_and_processes(self):
        programs = {
            judge0.BASH: "echo 42",
            judge0.C: '#include <stdio.h>\nint main(void) { puts("42"); }',
            judge0.JAVA: "public class Main { public static void main(String[] a) { System.out.println(42); } }",
            judge0.JAVASCRIPT: "console.log(42)",
            judge0.PYTHON: "print(42)",
            judge0.TYPESCRIPT: "const n: number = 42; console.log(String(n))",
        }
        results = judge0.run(submissions=[Submission(source_code=code, language=alias, **PATIENT) for alias, code in programs.items()])
        self.assertEqual(
            [(r.language, r.status, r.stdout, r.memory_limit, r.max_processes_and_or_threads) for r in results],
            [(alias, Status.ACCEPTED, "42\n", 128000, 60) for alias in programs],
        )

    def test_test_cases(self):
        cases = [("1", "2"), {"input": "2", "expected_output": "5"}, judge0.TestCase("x", "0")]
        results = judge0.run(source_code="print(2 * int(input()))", language=judge0.PYTHON, test_cases=cases, **PATIENT)
        self.assertEqual([r.status for r in results], [Status.ACCEPTED, Status.WRONG_ANSWER, Status.RUNTIME_ERROR_NZEC])

    def test_files_in_and_out(self):
        code = "import os; os.mkdir('out'); open('out/big', 'wb').write(open('in/a.txt', 'rb').read() + bytes(range(256)) * 9000)"
        files = Filesystem(content=[File(name="./in/a.txt", content="start")])
        result = judge0.run(source_code=code, language=judge0.PYTHON, additional_files=files, **PATIENT)
        self.assertEqual([f.name for f in result], ["in/a.txt", "main.py", "out/big"])
        self.assertTrue(result.post_execution_filesystem.find("./out/big").content == b"start" + bytes(range(256)) * 9000)

    def test_multi_file_program(self):
        files = Filesystem(content=[
            File(name="compile.sh", content="gcc -o sum main.c add.c"),
            File(name="run.sh", content="./sum"),
            File(name="main.c", content='#include <stdio.h>\nint add(int, int);\nint main(void) { printf("%d", add(40, 2)); }'),
            File(name="add.c", content="int add(int a, int b) { return a + b; }"),
        ])
        result = judge0.run(source_code="", language=judge0.MULTI_FILE, additional_files=files, **PATIENT)
        self.assertEqual((result.status, result.stdout, result.source_code), (Status.ACCEPTED, "42", None))


unittest.main()
