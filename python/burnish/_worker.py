"""Calls reward functions with TRL's signature.

The package uses it for callables. The program has this file built in, and runs it as the worker for `FILE.py:NAME`,
so it imports nothing of the package.
"""

from __future__ import annotations

import asyncio
import faulthandler
import importlib
import importlib.util
import inspect
import json
import math
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from types import ModuleType, SimpleNamespace
from typing import Any

Json = dict[str, Any]


class BadRewards(ValueError):
    """What a function returned cannot be used. The message continues a sentence that names the function."""


def as_rewards(values: Iterable[Any], count: int) -> list[float | None]:
    """Numbers of any kind, such as the elements of a tensor. None and NaN mean that the reward does not apply."""
    if isinstance(values, (str, bytes, dict)) or not hasattr(values, "__iter__"):
        raise BadRewards(f"gave {values!r:.80}, but must give a list with a reward for each completion.")
    rewards: list[float | None] = []
    for value in values:
        if value is not None and (isinstance(value, str) or not hasattr(value, "__float__") or math.isinf(value)):
            raise BadRewards(
                f"gave {value!r:.80} as reward {len(rewards) + 1}, which is neither a finite number nor None."
            )
        rewards.append(None if value is None or math.isnan(value) else float(value))
    if len(rewards) != count:
        raise BadRewards(f"gave {len(rewards)} rewards for {count} completions.")
    return rewards


def plain(value: Any) -> Any:
    """What JSON can hold of a value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, (int, float)):
        return value
    return str(value).encode(errors="replace").decode()


def trace_of(error: BaseException) -> str:
    """The traceback without the frames of this file."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def call(function: Callable[..., Any], request: Json, wait: Callable[[Any], Any]) -> Json:
    """The answer to a request. `wait` runs a coroutine to its end."""
    arguments = request["arguments"]
    count = len(arguments["completions"])
    metrics: dict[str, list[float]] = {}
    columns: dict[str, list[Any]] = {}
    extras = {
        "trainer_state": SimpleNamespace(**request["state"]),
        "log_metric": lambda name, value: metrics.setdefault(str(name), []).append(float(value)),
        "log_extra": lambda name, values: columns.setdefault(str(name), []).extend(values),
    }
    result = function(**accepted_by(function, {**arguments, **extras}))
    rewards = as_rewards(wait(result) if inspect.isawaitable(result) else result, count)
    means = {name: sum(values) / len(values) for name, values in metrics.items()}
    return {
        "rewards": rewards,
        "metrics": {name: mean for name, mean in means.items() if math.isfinite(mean)},
        "columns": {name: plain((values + [None] * count)[:count]) for name, values in columns.items()},
    }


def accepted_by(function: Callable[..., Any], arguments: Json) -> Json:
    """TRL needs a function to take **kwargs. One that does not gets just what it names."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return arguments
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}


def failure(error: BaseException) -> Json:
    return {"error": plain(str(error) if isinstance(error, BadRewards) else f"failed:\n{trace_of(error)}")}


def load_file(path: str, files: dict[str, ModuleType]) -> ModuleType:
    path = os.path.abspath(path)
    if path not in files:
        name = os.path.splitext(os.path.basename(path))[0]
        spec = importlib.util.spec_from_file_location(name if name not in sys.modules else f"{name}_{len(files)}", path)
        if spec is None or spec.loader is None or not os.path.isfile(path):
            raise BadRewards(f"cannot be loaded: {path} is no Python file.")
        sys.path.insert(0, os.path.dirname(path))
        files[path] = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(files[path])
    return files[path]


def load(spec: str, files: dict[str, ModuleType]) -> Callable[..., Any]:
    place, _, name = spec.rpartition(":" if ".py:" in spec else ".")
    module = load_file(place, files) if ".py:" in spec else importlib.import_module(place)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if function is None or not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise BadRewards(f"cannot be loaded: {place} has no function {name}. It has: {', '.join(own) or 'none'}.")
    return function


def load_source(name: str, source: str) -> Callable[..., Any]:
    """A function that the program brings along, in a module of its own."""
    module = sys.modules[f"burnish_{name}"] = ModuleType(f"burnish_{name}")
    try:
        exec(compile(source, module.__name__, "exec"), vars(module))
    except ImportError as error:
        raise BadRewards(f"needs a package that {sys.executable} cannot import: {error}.") from None
    return getattr(module, name)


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
    loop = asyncio.new_event_loop()
    files: dict[str, ModuleType] = {}
    functions: dict[str, Callable[..., Any]] = {}
    for line in stream:
        request, answer = json.loads(line), {}
        try:
            if "source" in request:
                functions[request["load"]] = load_source(request["load"], request["source"])
            elif "load" in request:
                functions[request["load"]] = load(request["load"], files)
            else:
                answer = call(functions[request["reward"]], request, loop.run_until_complete)
        except (Exception, SystemExit) as error:
            answer = failure(error)
        stream.write(json.dumps(answer).encode() + b"\n")
        stream.flush()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
