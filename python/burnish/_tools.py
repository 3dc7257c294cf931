"""A job's tools and environments, with TRL's meanings."""

from __future__ import annotations

import asyncio
import functools
import inspect
import re
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from ._lanes import Lane, Outcome, Runner, outcome_of
from ._schemas import name_of, tool_schema
from ._values import Json, Unusable, accepted_by, plain, trace_of

Function = Callable[..., Any]

# What signal, sqlite3, asyncio, greenlet and Math-Verify say when they are used from another thread.
NEEDS_MAIN_THREAD = re.compile("main thread|same thread|different thread|event loop in thread|threaded environment")


@dataclass
class Slot:
    """What serves one rollout at a time."""

    kind: str | None
    lane: Lane
    tools: dict[str, Function]
    environment: Any = None
    order: asyncio.Lock = field(default_factory=asyncio.Lock)
    is_stuck: bool = False
    """Whether a call has timed out, and may still change the environment."""


def as_text(result: Any) -> str:
    is_parts = isinstance(result, list) and all(isinstance(one, dict) and one.get("type") == "text" for one in result)
    return str(plain("".join(str(one.get("text", "")) for one in result) if is_parts and result else str(result)))


def required_arguments(function: Function) -> list[str]:
    named = [one for one in inspect.signature(function).parameters.values() if one.default is one.empty]
    return [one.name for one in named if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]


class Toolbox:
    def __init__(self, runner: Runner, tools: list[Function], factory: Any, settings: Json) -> None:
        self._runner = runner
        self._tools = tools
        self._factories: dict[str | None, Function | None] = factory if isinstance(factory, dict) else {None: factory}
        self._has_threads: bool = settings["threads"]
        self._timeout: float = settings["timeout"]
        self._longest: int = settings["longest"]
        self._idle: list[Slot] = []
        self._slots: dict[int, Slot] = {}
        self._begun = 0
        self._turns: dict[int, Future[list[Json]]] = {}
        self._first_errors: dict[str, str] = {}
        self._errors_told = 0

    def describe(self) -> Json:
        """The tools' schemas, by environment if there are several, and the names of the environments' rewards."""
        self._idle = [self._runner.finish(self._new_slot(kind)) for kind in self._factories]
        schemas = {slot.kind: [tool_schema(tool) for tool in slot.tools.values()] for slot in self._idle}
        rewarding = [slot.environment for slot in self._idle if hasattr(slot.environment, "get_reward")]
        return {
            "tools": schemas.get(None, schemas),
            "rewards": list(dict.fromkeys(type(one).__name__ for one in rewarding)),
        }

    def begin(self, rows: list[Json], keeps_earlier: bool) -> Json:
        """Gives each rollout a slot and a number, and resets its environment."""
        if not keeps_earlier:
            ended, self._slots = self._slots.values(), {}
            self._idle[:0] = [slot for slot in ended if not slot.is_stuck]
            for slot in ended:
                if slot.is_stuck:
                    slot.lane.wake()
        first = self._begun
        return {"first": first, "observations": self._runner.finish(self._reset(rows))}

    def start(self, number: int, calls: list[Json]) -> None:
        async def answer_all() -> list[Json]:
            return await asyncio.gather(*(self._answer(self._slots[number], **call) for call in calls))

        self._turns[number] = self._runner.start(answer_all())

    def collect(self, numbers: list[int]) -> Json:
        results = [self._runner.wait(self._turns.pop(number)) for number in numbers]
        news, self._errors_told = list(self._first_errors.items())[self._errors_told :], len(self._first_errors)
        return {"results": results, "first_errors": dict(news)}

    def environments(self, numbers: list[int | None]) -> list[Any]:
        return [self._slots[number].environment if number in self._slots else None for number in numbers]

    def rewards(self, name: str, numbers: list[int | None]) -> list[Any]:
        async def reward_of(number: int | None) -> Any:
            if number not in self._slots:
                raise Unusable("was asked about a rollout that has no environment, or one from before the last step.")
            slot = self._slots[number]
            is_asked = type(slot.environment).__name__ == name
            return (await self._call(slot, slot.environment.get_reward)).get() if is_asked else None

        async def all_rewards() -> list[Outcome]:
            return await asyncio.gather(*(outcome_of(reward_of(number)) for number in numbers))

        return [outcome.get() for outcome in self._runner.finish(all_rewards())]

    def close(self) -> None:
        for slot in [*self._idle, *self._slots.values()]:
            slot.lane.wake()

    async def _new_slot(self, kind: str | None) -> Slot:
        slot = Slot(kind, Lane().on_new_thread() if self._has_threads else self._runner.main_lane, {})
        tools = list(self._tools)
        if (factory := self._factories[kind]) is not None:
            if needed := required_arguments(factory):
                raise Unusable(
                    f"cannot be used: the environment_factory {name_of(factory)} needs the argument {needed[0]}, "
                    "but is called with none. If it is a tool, name it in tools."
                )
            slot.environment = (await self._call(slot, factory)).get()
            if not callable(getattr(slot.environment, "reset", None)):
                raise Unusable(
                    f"cannot be used: the environment {type(slot.environment).__name__} has no method reset."
                )
            names = [name for name, _ in inspect.getmembers(type(slot.environment), inspect.isfunction)]
            tools += [getattr(slot.environment, name) for name in names if not re.match("_|reset$|get_reward$", name)]
        for tool in tools:
            if slot.tools.setdefault(name_of(tool), tool) is not tool:
                raise Unusable(f"cannot be used: two tools are named {name_of(tool)}.")
        return slot

    async def _reset(self, rows: list[Json]) -> list[str | None]:
        observations = []
        for row in rows:
            kind = None if None in self._factories else row.pop("environment")
            free = next((i for i, slot in enumerate(self._idle) if slot.kind == kind), None)
            slot = self._slots[self._begun] = await self._new_slot(kind) if free is None else self._idle.pop(free)
            self._begun += 1
            reset = getattr(slot.environment, "reset", lambda: None)
            # One after another, in case they draw from one random generator.
            observations.append((await slot.lane.submit(functools.partial(reset, **accepted_by(reset, row)))).get())
        outcomes = await asyncio.gather(*(self._settle(Outcome(one)) for one in observations))
        return [None if outcome.get() is None else as_text(outcome.value) for outcome in outcomes]

    @staticmethod
    async def _settle(outcome: Outcome) -> Outcome:
        return await outcome_of(outcome.value) if inspect.isawaitable(outcome.value) else outcome

    async def _call(self, slot: Slot, function: Callable[[], Any], seconds: float | None = None) -> Outcome:
        """A rollout's plain functions run in the order of their calls, and its coroutines at once."""
        try:
            async with slot.order:
                outcome = await asyncio.wait_for(slot.lane.submit(function), seconds if self._has_threads else None)
            return await asyncio.wait_for(self._settle(outcome), seconds)
        except asyncio.TimeoutError:
            slot.is_stuck = True
            if self._has_threads:
                slot.lane.wake()
                slot.lane = Lane().on_new_thread()
            return Outcome(error=TimeoutError(f"The tool gave no result within {seconds:g} seconds."))

    async def _answer(self, slot: Slot, name: str, arguments: Json) -> Json:
        """The content is None where it is far too long for the model."""
        if name not in slot.tools:
            return {"content": as_text({"error": f"Tool {name} not found."}), "failed": True}
        outcome = await self._call(slot, functools.partial(slot.tools[name], **arguments), self._timeout)
        if (error := outcome.error) is not None:
            if (
                self._has_threads
                and NEEDS_MAIN_THREAD.search(str(error))
                and not NEEDS_MAIN_THREAD.search(str(arguments))
            ):
                raise Unusable(f"cannot run on other threads, so set tool_threads to false:\n{trace_of(error)}")
            self._first_errors.setdefault(name, as_text(f"{type(error).__name__}: {error}"[:300]))
        content = as_text(outcome.value if error is None else {"error": str(error)})
        return {"content": content if len(content) <= self._longest else None, "failed": error is not None}
