import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from jobs import ROOT

PACKAGE = ROOT / "python/burnish"


class Worker(unittest.TestCase):
    """Speaks to the worker as the program does."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # Without site-packages, it has only the modules that a test writes.
            start = f"import sys; sys.path[0] = {str(PACKAGE.parent)!r}; "
            start += "import burnish._worker as w; w.serve(int(sys.argv[1]))"
            words = [sys.executable, "-S", "-B", "-c", start, str(theirs.fileno())]
            self.worker = subprocess.Popen(words, pass_fds=[theirs.fileno()], cwd=self.folder, start_new_session=True)
            ours.settimeout(60)
            self.stream = self.enterContext(ours.makefile("rwb"))
        self.addCleanup(self.worker.wait)
        self.addCleanup(os.killpg, self.worker.pid, signal.SIGKILL)

    def ask(self, **request):
        self.stream.write(json.dumps(request).encode() + b"\n")
        self.stream.flush()
        return json.loads(self.stream.readline())

    def judge(self, name, **arguments):
        answer = self.ask(reward=name, arguments=arguments, state={})
        self.assertNotIn("error", answer)
        return answer


# Stands in for the library. `./dev parity answers` has the real one.
MATH_VERIFY = """
import os

LatexExtractionConfig = LatexNormalizationConfig = dict

def parse(text, *_, **__):
    if text == "fatal":
        os._exit(1)
    if text == "endless":
        9 ** 9 ** 9 ** 2
    if text == "faulty":
        raise KeyError(text)
    return text.split()[-1:]

def verify(wanted, given, **_):
    return wanted == given
"""


class MathVerify(Worker):
    def load(self, name):
        source = (PACKAGE / "_math_verify.py").read_text()
        return self.ask(load=name, source=source + "\nANSWER_LIMIT = 3")

    def rewards(self, name, completions, solution):
        (self.folder / "math_verify.py").write_text(MATH_VERIFY)
        self.assertEqual(self.load(name), {})
        return self.judge(name, completions=completions, solution=solution)["rewards"]

    def test_it_is_refused_where_it_is_missing(self):
        self.assertRegex(self.load("accuracy_reward")["error"], "python.* cannot import: No module named 'math_verify'")

    def test_a_solution_that_is_missing_or_unreadable_gives_none(self):
        completions = ["so 7", [{"role": "assistant", "content": "so 8"}], "7", "7"]
        self.assertEqual(self.rewards("accuracy_reward", completions, ["7", "7", None, " "]), [1, 0, None, None])

    def test_a_thought_must_be_finished_and_is_not_read(self):
        completions = ["8 </think> 7", "<think> 7", "7", "7 </think>"]
        self.assertEqual(self.rewards("reasoning_accuracy_reward", completions, ["7"] * 4), [1, 0, 0, 0])

    def test_an_answer_that_hangs_or_crashes_it_costs_only_its_own_reward(self):
        completions = ["7", "endless", "7", "fatal", "7"]
        self.assertEqual(self.rewards("accuracy_reward", completions, ["7"] * 5), [1, 0, 1, 0, 1])

    def test_its_exception_is_not_taken_for_a_wrong_answer(self):
        with self.assertRaisesRegex(AssertionError, "Math-Verify failed on .*faulty.*KeyError"):
            self.rewards("accuracy_reward", ["faulty"], ["7"])


class Children(Worker):
    def rewards(self, body):
        (self.folder / "r.py").write_text(
            f"import multiprocessing, os, signal, time\ndef reward(completions):\n    {body}\n"
        )
        self.assertEqual(self.ask(load="r.py:reward"), {})
        return self.judge("r.py:reward", completions=["a", "bcd"])["rewards"]

    def test_a_pool_ends_while_it_is_busy(self):
        body = """for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.apply_async(time.sleep, [600])
            lengths = pool.map(len, completions)
    return lengths"""
        self.assertEqual(self.rewards(body), [1, 3])

    def test_a_child_that_has_only_just_started_can_be_terminated(self):
        body = """for _ in range(50):
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
        child.start()
        child.terminate()
        child.join()
    return [child.exitcode] * 2"""
        self.assertEqual(self.rewards(body), [-signal.SIGTERM] * 2)

    def test_the_worker_itself_outlasts_a_schedulers_signals(self):
        body = """if os.fork() == 0:
        os._exit(0)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
        os.kill(os.getpid(), number)
    return [len(signal.pthread_sigmask(signal.SIG_BLOCK, [])), 1]"""
        self.assertEqual(self.rewards(body), [0, 1])
