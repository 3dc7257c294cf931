"""The native program as a child process."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from ._bundled import library_variables
from ._errors import BurnishError, InputError
from ._finding import find_program
from ._host import Host
from ._options import as_arguments
from ._progress import NotebookBar
from ._values import Json, failure, plain

# Whether we only run the user's functions, also hear of the events in the job's own loop, or lead the loop.
Role = Literal["waits", "follows", "leads"]


def send(channel: socket.socket, message: Json) -> None:
    # A program that has gone has said why, and the next read finds that out.
    with contextlib.suppress(OSError):
        channel.sendall(json.dumps(message, allow_nan=False).encode() + b"\n")


def end(child: "subprocess.Popen[bytes]", scratch: str, channel: socket.socket, lines: IO[bytes], host: Host) -> None:
    """Leaves no process and no file. The ranks are in the child's process group."""
    if child.poll() is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    host.close()
    lines.close()
    channel.close()
    shutil.rmtree(scratch, ignore_errors=True)


class Messages(threading.Thread):
    """Passes the program's standard error on to ours, which a notebook shows, and keeps its last error."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(daemon=True)
        self.stream = stream
        self.error: list[str] = []
        # Set while the main thread is in a function of the user's, which may be what the program gave up on.
        self.interrupts = False
        self.has_ended = False
        self.bar = NotebookBar()

    def run(self) -> None:
        with self.stream:
            for raw in self.stream:
                line = raw.decode(errors="replace")
                if line.startswith("error: "):
                    self.error = [line[7:]]
                elif self.error and line.startswith(" " * 7):
                    self.error.append(line[7:])
                else:
                    with contextlib.suppress(OSError, ValueError):
                        print(line, end="", file=sys.stderr, flush=True)
                    self.bar.follow(line)
        self.has_ended = True
        if self.interrupts and (main := threading.main_thread().ident):
            signal.pthread_kill(main, signal.SIGINT)


class Program:
    """One command. It has a session of its own, so that Ctrl-C reaches it only through us."""

    def __init__(self, command: str, options: Mapping[str, Any], *, role: Role = "waits", text: str = "") -> None:
        functions: dict[str, Any] = {}
        self._cause: BaseException | None = None
        program, scratch = find_program(), tempfile.mkdtemp(prefix="burnish-")
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                self._results, given = Path(scratch, "results"), Path(scratch, "input")
                given.write_text(text, encoding="utf-8")
                words = [program, *as_arguments(command, options, Path(scratch), functions), "--json"]
                variables = {"BURNISH_DRIVER": str(theirs.fileno()), "BURNISH_DRIVER_ROLE": role}
                with given.open("rb") as stdin, self._results.open("wb") as stdout:
                    self._child = subprocess.Popen(
                        words,
                        stdin=stdin,
                        stdout=stdout,
                        stderr=subprocess.PIPE,
                        env=os.environ | variables | library_variables(),
                        pass_fds=[theirs.fileno()],
                        start_new_session=True,
                    )
            except BaseException:
                shutil.rmtree(scratch)
                raise
            self._socket = ours.dup()
        lines = self._lines = self._socket.makefile("rb")
        # The host must not refer to this object, or it would never be collected.
        self._send = functools.partial(send, self._socket)
        self._host = Host(functions, self._send, lambda: json.loads(lines.readline()))
        self._finalizer = weakref.finalize(self, end, self._child, scratch, self._socket, lines, self._host)
        assert self._child.stderr is not None
        self._messages = Messages(self._child.stderr)
        self._messages.start()

    @property
    def is_running(self) -> bool:
        return self._finalizer.alive

    def ask(self, request: Json | None) -> Any:
        """Sends a request of the open loop, if any, and returns the next answer."""
        answer = self.exchange(request)
        if answer is None:
            self.finish()
            raise BurnishError("the program ended without an answer.", 0)
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["result"]

    def exchange(self, request: Json | None) -> Json | None:
        """The same with the answer as it came, or None if the program has ended instead."""
        if not self.is_running:
            raise BurnishError("the trainer has ended.")
        request = plain(request)
        with self._stopping_on_interrupt():
            if request is not None:
                self._send(request)
            return self._next_answer()

    def finish(self, request: Json | None = None) -> list[Json]:
        """Serves the program until it ends, and returns its results."""
        try:
            with self._stopping_on_interrupt():
                if request is not None:
                    self._send(request)
                while self._next_answer() is not None:
                    continue
                self._wait()
            if (status := self._child.returncode) == 0:
                with self._results.open(encoding="utf-8") as results:
                    return [json.loads(line) for line in results]
        finally:
            self._finalizer()
        message = "".join(self._messages.error).rstrip() or f"the program ended with status {status}."
        raise (InputError if status == 2 else BurnishError)(message, status) from self._cause

    def stop(self) -> None:
        """Has the program save a checkpoint and end. Ctrl-C ends it at once."""
        if not self.is_running:
            return
        try:
            # An interrupt may have lost a request, for whose answer the program would wait. So hang up on it.
            self._socket.shutdown(socket.SHUT_RDWR)
            self._wait()
        finally:
            self._finalizer()

    @contextlib.contextmanager
    def _stopping_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.stop()
            raise

    def _wait(self) -> None:
        self._child.wait()
        self._messages.join()

    def _next_answer(self) -> Json | None:
        """Calls the functions that are asked for meanwhile. None when the program has ended."""
        with contextlib.suppress(ConnectionResetError):
            for line in self._lines:
                if not line.endswith(b"\n"):
                    break
                message: Json = json.loads(line)
                if "result" in message or "error" in message:
                    return message
                self._serve(message)
        return None

    def _serve(self, request: Json) -> None:
        try:
            try:
                self._messages.interrupts = threading.current_thread() is threading.main_thread()
                answer = self._host.answer(request)
            finally:
                self._messages.interrupts = False
        except BaseException as error:
            self._cause = error
            self._send(failure(error))
            if not isinstance(error, Exception) and not self._messages.has_ended:
                raise
        else:
            if answer is not None:
                self._send(answer)
