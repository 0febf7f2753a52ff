"""What a case's time is held against."""

from collections.abc import Callable
from typing import NamedTuple

from gpu_unsup.timing import duration


class Target(NamedTuple):
    text: str
    is_met: Callable[[float, float], bool]  # Of our seconds and the fastest peer's.
    needs_peer: bool = True


def faster(times: float) -> Target:
    return Target(f"{times:.2g}x", lambda ours, peer: peer >= times * ours)


def within(seconds: float) -> Target:
    return Target(f"under {duration(seconds)}", lambda ours, _: ours <= seconds, needs_peer=False)


def adds_at_most(seconds: float) -> Target:
    return Target(f"adds under {duration(seconds)}", lambda ours, peer: ours - peer <= seconds)
