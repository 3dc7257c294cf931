"""The real program on a pseudo-terminal: its colours, and Tab in real shells."""

import os
import pty
import re
import select
import shutil
import time

from jobs import ROOT, Jobs

from burnish._finding import find_program

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Terminal:
    def __init__(self, words, folder, **variables):
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
        self.child, self.end = pty.fork()
        if self.child == 0:
            os.chdir(folder)
            os.execvpe(words[0], words, environment | variables)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.end)
        os.waitpid(self.child, 0)

    def read(self, until=None):
        """Up to a pattern, or to the end."""
        shown, deadline = b"", time.monotonic() + 60
        while not (until and re.search(until, shown)):
            if not select.select([self.end], [], [], max(deadline - time.monotonic(), 0))[0]:
                raise TimeoutError(shown)
            try:
                more = os.read(self.end, 65536)
            except OSError:
                break
            # fish waits for a terminal to say what it is.
            os.write(self.end, b"\x1b[?6c" * len(re.findall(rb"\x1b\[0?c", more)))
            shown += more
        return shown.decode(errors="replace")


class Colours(Jobs):
    def test_no_color_turns_off_every_colour(self):
        (self.folder / "rows.jsonl").write_text('{"prompt": "a", "completion": "b"}\n')
        inspect = ["inspect", "sft", "--model_name_or_path", str(self.base), "--dataset_name", "rows.jsonl"]
        for words, in_plain in ((["genrate"], "error: unknown"), (inspect, "⟦b")):
            with Terminal([find_program(), *words], self.folder) as terminal:
                self.assertRegex(terminal.read(), COLOUR)
            with Terminal([find_program(), *words], self.folder, NO_COLOR="1") as terminal:
                shown = terminal.read()
            self.assertNotRegex(shown, COLOUR)
            self.assertIn(in_plain, shown)

    def test_whatever_writes_a_colour_asks_the_screen(self):
        texts = {file: file.read_text() for file in (ROOT / "src").rglob("*.cpp")}
        writers = [file for file, text in texts.items() if re.search(r"\\(x1b|033|e)\[[0-9;{}]*m", text)]
        self.assertTrue(writers)
        for file in writers:
            self.assertIn("has_colour", texts[file], file)


class Shells(Jobs):
    # What is typed, and the words that the shell then runs.
    LINES = [
        ("sft --bnb_4bit_quant_type=\tn\t", "sft|--bnb_4bit_quant_type=nf4"),
        ("pl\tgr\t--num_generations_e\t2 --dtype b\t", "plan|grpo|--num_generations_eval|2|--dtype|bfloat16"),
        ("sft my\t--kernels=p\t--output_dir=my\t", "sft|my job.yaml|--kernels=plain|--output_dir=my job.yaml"),
        (
            "sft --eos_token '$(touch ran)' --dataset_name my\t",
            "sft|--eos_token|$(touch ran)|--dataset_name|my job.yaml",
        ),
    ]

    def check(self, shell, arguments, loading):
        if not shutil.which(shell):
            self.skipTest(f"{shell} is not installed")
        (self.folder / "my job.yaml").touch()
        # It completes as the program does, and otherwise shows its arguments.
        stand_in = self.folder / "bin/burnish"
        stand_in.parent.mkdir()
        stand_in.write_text(
            '#!/bin/sh\ncase $1 in --complete | completion) exec "$REAL" "$@" ;; esac\nIFS="|"\necho "<<$*>>"\n'
        )
        stand_in.chmod(0o755)
        variables = {"PATH": f"{stand_in.parent}:{os.environ['PATH']}", "HOME": str(self.folder)}
        with Terminal([shell, *arguments], self.folder, REAL=find_program(), **variables) as terminal:
            os.write(terminal.end, f"{loading}; burnish ready\r".encode())
            terminal.read(b"<<ready>>")
            for typed, expected in self.LINES:
                os.write(terminal.end, f"burnish {typed}\r".encode())
                self.assertIn(f"<<{expected}>>", terminal.read(b"<<.*>>"))
        self.assertFalse((self.folder / "ran").exists())

    def test_bash(self):
        self.check("bash", ["--norc", "--noprofile"], "HISTFILE=; source <(burnish completion bash)")

    def test_zsh(self):
        self.check("zsh", ["-f"], "autoload compinit; compinit -u -D; source <(burnish completion zsh)")

    def test_zsh_from_its_fpath(self):
        self.check("zsh", ["-f"], "burnish completion zsh >_burnish; fpath+=$PWD; autoload compinit; compinit -u -D")

    def test_fish(self):
        self.check("fish", ["--no-config"], "burnish completion fish | source")
