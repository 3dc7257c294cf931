"""Answers the program's requests for the user's code, in the caller's process or in the worker.

The program has this module built in, with all that it imports.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import threading
from collections.abc import Callable, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

from ._errors import InputError
from ._lanes import Runner
from ._loading import load, load_source
from ._rewards import call_reward
from ._rollout import Sampler, as_branch
from ._tools import Toolbox
from ._values import Json, Unusable, plain

OF_ENVIRONMENT = "environment:"


class RolloutTrainer(Sampler):
    """What a `rollout_func` gets for its trainer."""

    def __init__(self, ask: Callable[[Json], Any], tokenizer: Callable[[], Any], request: Json) -> None:
        self._ask, self._tokenizer = ask, tokenizer
        self.state = SimpleNamespace(**request["state"])
        self.args = SimpleNamespace(**request["args"])
        self.num_generations: int = self.args.num_generations

    @property
    def processing_class(self) -> Any:
        """The model's tokenizer as transformers loads it, which must then be installed."""
        return self._tokenizer()


@functools.cache
def tokenizer_in(folder: str) -> Any:
    return importlib.import_module("transformers").AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def as_rollouts(output: Any, count: int) -> list[Json]:
    """From TRL's form, which has a list for each field."""
    own = ("prompt_ids", "completion_ids", "logprobs", "env_mask")
    if not isinstance(output, Mapping) or any(name not in output for name in own[:3]):
        raise Unusable("must return a dictionary with prompt_ids, completion_ids and logprobs.")
    columns = {name: plain(values) for name, values in output.items()}
    for name, values in columns.items():
        if not isinstance(values, list):
            columns[name] = [values] * count
        elif len(values) != count:
            raise Unusable(
                f"gave {len(values)} items in {name} for {count} prompts, in which each is repeated already."
            )
    rows = [{name: values[i] for name, values in columns.items()} for i in range(count)]
    try:
        return [as_branch(row) | {"columns": {name: row[name] for name in row if name not in own}} for row in rows]
    except (InputError, TypeError) as error:
        raise Unusable(f"gave something other than lists of numbers: {error}") from None


class Host:
    def __init__(self, functions: dict[str, Any], send: Callable[[Json], None], receive: Callable[[], Json]) -> None:
        self._functions = functions
        self._send, self._receive = send, receive
        self._asking = threading.Lock()
        self._files: dict[str, ModuleType] = {}
        self._runner = Runner()
        self._toolbox: Toolbox | None = None

    def answer(self, request: Json) -> Json | None:
        """None for a request that expects no answer."""
        if "load" in request:
            spec = request["load"]
            self._functions[spec] = load_source(spec, request["source"]) if "source" in request else self._find(spec)
            return {}
        if "reward" in request:
            return self._reward(request)
        if "rollout" in request:
            return self._roll_out(request)
        if "tools" in request:
            found = [self._find(spec, list, tuple) for spec in request["tools"]]
            tools = [tool for some in found for tool in ([some] if callable(some) else some)]
            factory = self._find(request["environment"], dict) if request["environment"] else None
            self._toolbox = Toolbox(self._runner, tools, factory, request)
            return self._toolbox.describe()
        assert self._toolbox is not None
        if "begin" in request:
            return self._toolbox.begin(request["begin"], request["keeps_earlier"])
        if "collect" in request:
            return self._toolbox.collect(request["collect"])
        self._toolbox.start(request["start"], request["calls"])
        return None

    def close(self) -> None:
        if self._toolbox is not None:
            self._toolbox.close()
        self._runner.close()

    def _find(self, spec: str, *containers: type) -> Any:
        return self._functions[spec] if spec in self._functions else load(spec, self._files, containers)

    def _reward(self, request: Json) -> Json:
        spec, numbers = request["reward"], request.get("environments")
        function = self._functions.get(spec)
        if self._toolbox is not None and numbers is not None:
            request["arguments"]["environments"] = self._toolbox.environments(numbers)
            if spec.startswith(OF_ENVIRONMENT):
                function = functools.partial(self._toolbox.rewards, spec.removeprefix(OF_ENVIRONMENT), numbers)
        assert function is not None
        return call_reward(function, request, self._runner.finish)

    def _roll_out(self, request: Json) -> Json:
        trainer = RolloutTrainer(self._ask, functools.partial(tokenizer_in, request["tokenizer"]), request)
        output = self._functions[request["rollout"]](request["prompts"], trainer)
        output = self._runner.finish(output) if inspect.isawaitable(output) else output
        return {"rollouts": as_rollouts(output, len(request["prompts"]))}

    def _ask(self, request: Json) -> Any:
        with self._asking:
            self._send(request)
            answer = self._receive()
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["result"]
