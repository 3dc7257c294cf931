"""Has pip build python/ when it is given the repository's root, as by `pip install git+URL`."""

import os
from pathlib import Path

from flit_core.buildapi import *  # noqa: F403

# Each hook runs in a process of its own, and reads the pyproject.toml of the working folder.
os.chdir(Path(__file__).resolve().parents[1] / "python")
