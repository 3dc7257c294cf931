"""Where the tools find the program, the golden values and the public sample files."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("BURNISH_BIN", ROOT / "build" / "bin"))
GOLDEN = ROOT / "tests" / "golden"
SAMPLES = Path(os.environ.get("BURNISH_SAMPLES", ROOT.parent / "shared" / "data"))
