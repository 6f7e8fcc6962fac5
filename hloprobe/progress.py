"""How long commands say what they are doing."""

from dataclasses import dataclass
from typing import Protocol


class Say(Protocol):
    def __call__(self, text: str, keep: bool = False) -> None:
        """On a terminal, each line replaces the last unless that one was to be kept."""


def say_nothing(text: str, keep: bool = False) -> None:
    """For callers that want no progress."""


@dataclass(frozen=True)
class Terminal:
    """What the command line gives a function as its `progress`."""

    say: Say
    command: list[str]
