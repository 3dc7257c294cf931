"""The process in which the program runs the functions that a job names by their files."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import socket
import sys
import threading

from ._host import Host
from ._values import Json, failure


def outlast_stop_signals() -> None:
    """A scheduler may signal every process of a job, whose step must still finish.

    A forked child gets the usual handlers back, since SIGTERM is how `multiprocessing` ends one. It stays deaf to
    SIGUSR1, which is only a scheduler's warning.
    """

    def ignore(*_: object) -> None:
        pass

    usual = {number: signal.signal(number, ignore) for number in (signal.SIGTERM, signal.SIGINT)}
    signal.signal(signal.SIGUSR1, ignore)
    forking = threading.local()

    # A signal that reached the child before it has its handlers back would be lost, so it has to wait.
    def hold() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, usual)

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def restore() -> None:
        for number, handler in usual.items():
            if signal.getsignal(number) is ignore:
                signal.signal(number, handler)
        release()

    os.register_at_fork(before=hold, after_in_parent=release, after_in_child=restore)


def serve(descriptor: int) -> None:
    outlast_stop_signals()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR2)
    # From now on, not before: the user's file must not stand in for a module above.
    sys.path.insert(0, os.getcwd())
    os.set_inheritable(descriptor, False)
    stream = socket.socket(fileno=descriptor).makefile("rwb")

    def send(message: Json) -> None:
        stream.write(json.dumps(message).encode() + b"\n")
        stream.flush()

    host = Host({}, send, lambda: json.loads(stream.readline()))
    for line in stream:
        try:
            answer = host.answer(json.loads(line))
        except (Exception, SystemExit) as error:
            answer = failure(error)
        if answer is not None:
            send(answer)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
