"""The table of ratios."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass
class Outcome:
    case: str
    contestant: str
    status: str = "unfinished"  # Or "ok", "missing", "out of time", "wrong answer", "failed".
    detail: str = ""
    seconds: float | None = None  # The best round.
    loss: float | None = None

    def __str__(self) -> str:
        if self.seconds is None:
            return self.status
        return duration(self.seconds) + ("" if self.status == "ok" else f" ({self.status})")


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def fastest(outcomes: Iterable[Outcome]) -> float | None:
    """The best time among those that finished with a right answer."""
    return min(
        (one.seconds for one in outcomes if one.status == "ok" and one.seconds), default=None
    )


def ratio(their_seconds: float | None, our_seconds: float | None) -> str:
    return f"{their_seconds / our_seconds:.2f}x" if their_seconds and our_seconds else ""


def markdown(rows: list[dict[str, str]]) -> list[str]:
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    *_, last = widths
    widths[last] = len(last)  # It holds the long remarks, so padding it would only wrap lines.
    head = [{key: key for key in widths}, {key: "-" * width for key, width in widths.items()}]
    return [
        "| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |"
        for row in head + rows
    ]
