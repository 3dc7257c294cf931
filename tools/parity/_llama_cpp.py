"""llama.cpp's programs, and its server or Burnish's on loopback."""

import contextlib
import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common.program import command_line
from common.side_environment import llama_cpp_program

Post = Callable[[str, dict[str, Any]], Any]


def run(name: str, *arguments: str | Path) -> str:
    """Returns all that it prints."""
    done = subprocess.run([llama_cpp_program(name), *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        sys.exit(f"{name} failed:\n{said[-3000:]}")
    return said


@contextlib.contextmanager
def serving(words: list[str], ready_path: str) -> Iterator[Post]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    address = f"http://127.0.0.1:{port}"

    def post(path: str, body: dict[str, Any]) -> Any:
        request = urllib.request.Request(
            address + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=600) as response:
            return json.load(response)

    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen([*words, "--host", "127.0.0.1", "--port", str(port)], stdout=log, stderr=log)
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    opener.open(address + ready_path, timeout=5).close()
                    break
                time.sleep(0.05)
            else:
                log.seek(0)
                raise RuntimeError(f"{' '.join(words)}\n{log.read().decode(errors='replace')[-1500:]}")
            yield post
        finally:
            server.kill()
            server.wait()


def llama_server(model: Path, *options: str | Path) -> contextlib.AbstractContextManager[Post]:
    words = [llama_cpp_program("llama-server"), "-m", model, "--parallel", "1", "--no-warmup", "--offline", *options]
    return serving([str(word) for word in words], "/health")


def burnish_server(options: dict[str, Any]) -> contextlib.AbstractContextManager[Post]:
    return serving(command_line("serve", options), "/v1/models")
