"""Writes the adapter and head that both tools start a reward model from. Arguments: base, folder, rank."""

import sys
from pathlib import Path

import transformers

from peers.new_adapter import write_new_adapter

if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    write_new_adapter(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), reward=True)
