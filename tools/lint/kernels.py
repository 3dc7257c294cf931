"""Reads what nvcc makes of the GPU's kernels: none may spill registers, and each must move 16 bytes at a time."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

ARCHITECTURE = "90"
# In a mangled name, a Pack of eight elements.
FULL_PACK = re.compile(r"4PackI(f|N3c10\d+[A-Za-z]+(16)?E)Li8E")
WIDE_LOAD, WIDE_STORE = (
    re.compile(rf"\b{verb}(\.global)?(\.nc)?\.(v4\.[bfsu]32|v2\.[bfsu]64)") for verb in ("ld", "st")
)
# These reduce what they read to a few numbers.
NARROW_RESULTS = ("SumOfSquares",)
# These make the 16 bytes that they store from 4 or 8 bytes of codes.
NARROW_SOURCES = ("Widen",)


def spills(report: str) -> list[str]:
    """From the output of `ptxas -v`. An array that is indexed at run time is on the stack, which is as slow."""
    found = re.findall(r"Function properties for (\S+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores", report)
    if not found:
        return ["ptxas named no kernel"]
    return [
        f"{name} has {stack} bytes on its stack, and spills {spilled}"
        for name, stack, spilled in found
        if int(stack) or int(spilled)
    ]


def narrow_accesses(ptx: str) -> list[str]:
    kernels = [text for text in re.split(r"\.entry ", ptx)[1:] if FULL_PACK.search(text.partition("(")[0])]
    if not kernels:
        return ["no kernel takes full packs"]
    found = []
    for text in kernels:
        name = text.partition("(")[0]
        if not WIDE_LOAD.search(text) and not any(word in name for word in NARROW_SOURCES):
            found.append(f"{name} loads no 16 bytes at once")
        if not WIDE_STORE.search(text) and not any(word in name for word in NARROW_RESULTS):
            found.append(f"{name} stores no 16 bytes at once")
    return found


def findings(command: str, source: str, build: Path) -> list[str]:
    words = shlex.split(command)
    flags = [word for word in words[1 : words.index("-x")] if not word.startswith(("--generate-code", "-gencode"))]
    nvcc = Path(words[0])
    with tempfile.TemporaryDirectory() as scratch:
        ptx = Path(scratch, "kernels.ptx")
        translate = [str(nvcc), *flags, f"-arch=compute_{ARCHITECTURE}", "-ptx", source, "-o", str(ptx)]
        subprocess.run(translate, cwd=build, check=True)
        assemble = [str(nvcc.with_name("ptxas")), "-v", f"-arch=sm_{ARCHITECTURE}", str(ptx), "-o", f"{ptx}.cubin"]
        report = subprocess.run(assemble, check=True, capture_output=True, text=True).stderr
        return spills(report) + narrow_accesses(ptx.read_text())


def passes(build: Path) -> bool:
    entries = json.loads((build / "compile_commands.json").read_text())
    sources = [entry for entry in entries if entry["file"].endswith(".cu")]
    found = [f"{one['file']}: {line}" for one in sources for line in findings(one["command"], one["file"], build)]
    for line in found:
        print(line)
    return bool(sources) and not found
