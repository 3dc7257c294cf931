"""llama.cpp's programs, and its server or Burnish's on loopback."""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common.paths import ROOT
from common.program import command_line

Post = Callable[[str, dict[str, Any]], Any]


def program(name: str) -> Path:
    """Of the installation in $LLAMA_CPP_BIN, or else of one that is made beside the peers' on first use."""
    if named := os.environ.get("LLAMA_CPP_BIN"):
        return Path(named) / name
    pins = ROOT / "tools/peers/llama_cpp.yml"
    prefix = Path(sys.prefix).parent / f"llama-cpp-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    if not (prefix / ".complete").exists():
        print(f"installing llama.cpp into {prefix} (first use only)", flush=True)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--file", pins], check=True)
        (prefix / ".complete").touch()
    return prefix / "bin" / name


def run(name: str, *arguments: str | Path) -> str:
    """Returns all that it prints."""
    done = subprocess.run([program(name), *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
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
    words = [program("llama-server"), "-m", model, "--parallel", "1", "--no-warmup", "--offline", *options]
    return serving([str(word) for word in words], "/health")


def burnish_server(options: dict[str, Any]) -> contextlib.AbstractContextManager[Post]:
    return serving(command_line("serve", options), "/v1/models")
