"""A progress bar in a notebook, where the program has no terminal to draw its own on."""

import html
import re
import sys
from typing import Any

PROGRESS = re.compile(r"step (\d+)/(\d+)  .* left")


class NotebookBar:
    """Does nothing outside a Jupyter kernel."""

    def __init__(self) -> None:
        ipython = sys.modules.get("IPython")
        self._ipython: Any = ipython if ipython and hasattr(ipython.get_ipython(), "kernel") else None
        self._handle: Any = None

    def follow(self, line: str) -> None:
        """Takes each line of the program's messages."""
        found = PROGRESS.fullmatch(line.rstrip())
        if self._ipython is None or found is None:
            return
        markup = f'<progress value="{found[1]}" max="{found[2]}"></progress> {html.escape(found[0])}'
        shown = {"text/html": markup, "text/plain": found[0]}
        if self._handle is None:
            self._handle = self._ipython.display.display(shown, raw=True, display_id=True)
        else:
            self._handle.update(shown, raw=True)
