"""`serve` and environments with their real clients: openai, lm-evaluation-harness and OpenEnv."""

import os
import subprocess

from common.paths import BIN, ROOT
from common.side_environment import install


def main() -> None:
    python = install(ROOT / "tools/peers/clients.txt", sees_peers=True) / "python"
    variables = {"BURNISH_PROGRAM": str(BIN / "burnish"), "no_proxy": "127.0.0.1", "GRADIO_ANALYTICS_ENABLED": "False"}
    # The server is checked in the arithmetic that it has by default.
    environment = {name: value for name, value in os.environ.items() if name != "BURNISH_NO_BF16"} | variables
    for module in ("parity._clients", "parity._open_env"):
        subprocess.run([python, "-m", module], env=environment, check=True)
