"""What a case's time is held against."""

from collections.abc import Callable
from typing import NamedTuple

from gpu_unsup.timing import duration


class Target(NamedTuple):
    text: str
    is_met: Callable[[float, float], bool]  # Of our seconds and the fastest peer's.
    needs_peer: bool = True
    is_against_sklearn: bool = False  # And not against the fastest peer.


_NOTICED_SECONDS = 0.005

NO_SLOWER = Target("1x sklearn", lambda ours, peer: ours <= max(peer, _NOTICED_SECONDS), True, True)


def faster(times: float) -> Target:
    return Target(f"{times:.2g}x", lambda ours, peer: peer >= times * ours)


def within(seconds: float) -> Target:
    return Target(f"under {duration(seconds)}", lambda ours, _: ours <= seconds, needs_peer=False)


def adds_at_most(seconds: float) -> Target:
    return Target(f"adds under {duration(seconds)}", lambda ours, peer: ours - peer <= seconds)
