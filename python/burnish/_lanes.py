"""Runs the user's functions side by side: plain ones on threads, and coroutines on one event loop."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Outcome:
    """An exception travels as a value, since asyncio would end its loop at SystemExit and refuse StopIteration."""

    value: Any = None
    error: BaseException | None = None

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


async def outcome_of(awaitable: Awaitable[Any]) -> Outcome:
    try:
        return Outcome(await awaitable)
    except (Exception, SystemExit) as error:
        return Outcome(error=error)


class Lane:
    """Functions that run in turn, and all on the same thread, as a database connection may need."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def on_new_thread(self) -> Lane:
        def work() -> None:
            while job := self.jobs.get():
                job()

        # No thread can be stopped, so one that is stuck must not keep Python alive.
        threading.Thread(target=work, name="burnish tools", daemon=True).start()
        return self

    def submit(self, function: Callable[[], Any]) -> asyncio.Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_running_or_notify_cancel()

        def job() -> None:
            try:
                future.set_result(Outcome(function()))
            except BaseException as error:
                future.set_result(Outcome(error=error))
                if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                    raise

        self.jobs.put(job)
        return asyncio.wrap_future(future)

    def wake(self) -> None:
        """Ends its own thread, once that is free."""
        self.jobs.put(None)


class Runner:
    """The event loop, which has a thread of its own: a notebook's main thread runs another."""

    def __init__(self) -> None:
        self.main_lane = Lane()
        """The caller of `wait` works on it."""
        self._loop: asyncio.AbstractEventLoop | None = None

    def start(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._run, args=[self._loop], name="burnish loop", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def wait(self, future: Future[T]) -> T:
        future.add_done_callback(lambda _: self.main_lane.wake())
        while not future.done():
            if job := self.main_lane.jobs.get():
                job()
        return future.result()

    def finish(self, awaitable: Awaitable[Any]) -> Any:
        return self.wait(self.start(outcome_of(awaitable))).get()

    def close(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
        self._loop = None

    @staticmethod
    def _run(loop: asyncio.AbstractEventLoop) -> None:
        asyncio.set_event_loop(loop)
        loop.run_forever()
        if tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        loop.close()
