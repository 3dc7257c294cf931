"""Trains a step in an OpenEnv environment on loopback, through its own client. It runs in the clients' environment."""

import shutil
import socket
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import uvicorn
from openenv.core.env_server.http_server import create_fastapi_app
from openenv.core.env_server.interfaces import Environment
from openenv.core.env_server.types import Action, Observation, State
from openenv.core.generic_client import GenericEnvClient

import burnish
from common.paths import GOLDEN, ROOT

ROLLOUTS = 8


class Said(Action):
    text: str


class Heard(Observation):
    text: str = ""


class LongestWord(Environment):
    """The server's side. A step is worth the letters that were said."""

    SUPPORTS_CONCURRENT_SESSIONS = True
    letters = 0

    def reset(self, *_: Any, **__: Any) -> Heard:
        return Heard(text="say much")

    def step(self, action: Said, *_: Any, **__: Any) -> Heard:
        LongestWord.letters += len(action.text)
        return Heard(text=str(len(action.text)), reward=len(action.text))

    @property
    def state(self) -> State:
        return State()


class Session:
    """As one is written for TRL."""

    def __init__(self) -> None:
        self._client = GenericEnvClient(base_url=address).sync()
        clients.append(self._client)

    def reset(self, **_: Any) -> str:
        self._reward = 0.0
        return str(self._client.reset().observation["text"])

    def echo(self, text: str) -> str:
        """Says something.

        Args:
            text: What to say.
        """
        result = self._client.step({"text": text})
        self._reward += result.reward
        return str(result.observation["text"])

    def get_reward(self) -> float:
        return self._reward


clients: list[Any] = []
with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as scratch:
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    application = create_fastapi_app(LongestWord, Said, Heard, max_concurrent_envs=ROLLOUTS)
    server = uvicorn.Server(uvicorn.Config(application, log_level="error"))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    for part in (GOLDEN / "models/llama2/model", GOLDEN / "models/tokenizer", ROOT / "tests/agents"):
        shutil.copytree(part, Path(scratch, "model"), dirs_exist_ok=True)
    job: dict[str, Any] = {"max_steps": 1, "logging_steps": 1, "per_device_train_batch_size": ROLLOUTS}
    job |= {"max_completion_length": 80, "stop_token_ids": [6, 7, 8], "output_dir": Path(scratch, "out")}
    metrics = burnish.grpo(Path(scratch, "model"), environment_factory=Session, **job)
    for client in clients:
        client.close()
    server.should_exit = True
    thread.join()

has_trained = metrics["grad_norm"] > 0 and metrics["tools/failure_frequency"] == 0
if not has_trained or metrics["reward"] * ROLLOUTS != LongestWord.letters:
    sys.exit(f"FAIL OpenEnv heard {LongestWord.letters} letters, and the step gave {metrics}")
print(f"ok   OpenEnv: a step on {ROLLOUTS} sessions, with {metrics['tools/call_frequency']} calls each")
