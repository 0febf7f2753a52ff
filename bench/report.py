"""The table of ratios."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from math import inf

from bench.case import OURS
from bench.cases import CASES
from bench.targets import duration


@dataclass
class Outcome:
    case: str
    contestant: str
    status: str = "unfinished"  # Or "ok", "missing", "wrong answer", "failed".
    detail: str = ""
    seconds: float | None = None  # The best round.
    loss: float | None = None

    def __str__(self) -> str:
        if self.seconds is None:
            return self.status
        return duration(self.seconds) + ("" if self.status == "ok" else f" ({self.status})")


def compare(outcomes: Iterable[Outcome]) -> list[dict[str, str]]:
    """A row of the table for each case. Only right answers count."""
    return [_row(case, list(group)) for case, group in groupby(outcomes, lambda each: each.case)]


def _row(case: str, outcomes: list[Outcome]) -> dict[str, str]:
    outcomes.sort(key=lambda each: each.seconds or inf)
    ours = next((each for each in outcomes if each.contestant == OURS), None)
    peers = [each for each in outcomes if each is not ours]
    our_seconds = ours.seconds if ours and ours.status == "ok" else None
    peer_seconds = next((each.seconds for each in peers if each.status == "ok"), None)

    target, verdict = CASES[case].target, ""
    if target and our_seconds and (peer_seconds or not target.needs_peer):
        verdict = "met" if target.is_met(our_seconds, peer_seconds) else "MISSED"
    return {
        "Case": case,
        OURS: str(ours or "not run"),
        "Ratio": f"{peer_seconds / our_seconds:.2f}x" if our_seconds and peer_seconds else "",
        "Target": target.text if target else "",
        "Verdict": verdict,
        "Peers": ", ".join(f"{each.contestant} {each}" for each in peers),
    }


def markdown(rows: list[dict[str, str]]) -> list[str]:
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    widths["Peers"] = len("Peers")  # Last and long, so padding it would only wrap lines.
    head = [{key: key for key in widths}, {key: "-" * width for key, width in widths.items()}]
    return [
        "| " + " | ".join(row[key].ljust(width) for key, width in widths.items()) + " |"
        for row in head + rows
    ]
