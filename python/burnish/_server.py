"""A trainer's live policy behind OpenAI's endpoints."""

from collections.abc import Iterable
from urllib.parse import quote

from ._errors import InputError
from ._process import Program
from ._rollout import Rollout, from_answer


class Server:
    """It answers whenever the trainer is not in another call. Leaving a `with` block closes it."""

    def __init__(self, program: Program, base_url: str) -> None:
        self._program = program
        self.base_url = base_url
        """For an OpenAI client. Each conversation there is a rollout."""

    def episode_url(self, episode: object) -> str:
        """A base URL at which all requests make one rollout, with this name as its `episode`."""
        if not (name := str(episode)) or "/" in name:
            raise InputError(f"an episode cannot be named {name!r}. Give it some text without a slash.")
        return f"{self.base_url.removesuffix('/v1')}/episodes/{quote(name)}/v1"

    def take(self, episodes: Iterable[object] | None = None) -> list[Rollout]:
        """Returns and forgets those episodes in that order, or else all rollouts that are not being answered."""
        found = self._program.ask({"take": None if episodes is None else [str(name) for name in episodes]})
        return [from_answer(fields, {"prompt": fields["prompt"]}) for fields in found]

    def close(self) -> None:
        """Rollouts that have not been taken are lost."""
        if self._program.is_running:
            self._program.ask({"stop_serving": True})

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
