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
            words = [sys.executable, "-S", "-B", PACKAGE / "_worker.py", str(theirs.fileno())]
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
