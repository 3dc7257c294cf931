"""A TRL script in a real Jupyter kernel: its progress bar, an interrupt, and a resume in the next cell."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jupyter_client.manager import start_new_kernel

Message = dict[str, Any]


def main(script: str, model: str, output: str) -> None:
    setup = (
        Path(script).read_text().replace("from trl import", "from burnish.trl import").partition("trainer.train()")[0]
    )
    # It listens on loopback.
    manager, client = start_new_kernel()

    def run(cell: str, watch: Callable[[Message], None] = lambda _: None) -> Message:
        return dict(client.execute_interactive(cell, timeout=300, output_hook=watch)["content"])

    bars: list[str] = []

    def interrupt_at_third_bar(message: Message) -> None:
        if message["msg_type"] in ("display_data", "update_display_data"):
            bars.append(message["content"]["data"].get("text/html", ""))
            if sum("<progress" in bar for bar in bars) == 3 and "<progress" in bars[-1]:
                manager.interrupt_kernel()

    try:
        reply = run(f"import sys; sys.argv = ['', {model!r}, {output!r}]\n{setup}\nargs.max_steps = 10**6")
        assert reply["status"] == "ok", reply
        reply = run("trainer.train()", interrupt_at_third_bar)
        assert reply.get("ename") == "KeyboardInterrupt", reply
        step = max(int(path.name.removeprefix("checkpoint-")) for path in Path(output).glob("checkpoint-*"))
        reply = run(f"args.max_steps = {step + 2}\nassert trainer.train(True).global_step == {step + 2}")
        assert reply["status"] == "ok" and Path(output, "adapter_config.json").exists(), reply
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    print(f"ok   in a Jupyter kernel: {len(bars)} states of the bar, interrupted after step {step}, and resumed")


if __name__ == "__main__":
    main(*sys.argv[1:])
