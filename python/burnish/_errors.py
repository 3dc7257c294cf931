class BurnishError(RuntimeError):
    """A job failed. `status` is the program's exit status, or None when the program still runs."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class InputError(BurnishError, ValueError):
    """An option, a row or a file is wrong. The message says where, and what to do."""
