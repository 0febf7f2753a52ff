"""Each case's ratio, held against its target."""

from collections.abc import Iterable
from itertools import groupby
from math import inf

from bench.case import OURS
from bench.cases import CASES
from gpu_unsup.timing import Outcome, fastest, ratio


def compare(outcomes: Iterable[Outcome]) -> list[dict[str, str]]:
    """A row of the table for each case. Only right answers count."""
    return [_row(case, list(group)) for case, group in groupby(outcomes, lambda each: each.case)]


def _row(case: str, outcomes: list[Outcome]) -> dict[str, str]:
    outcomes.sort(key=lambda each: each.seconds or inf)
    ours = [each for each in outcomes if each.contestant == OURS]
    peers = [each for each in outcomes if each.contestant != OURS]
    our_seconds, peer_seconds = fastest(ours), fastest(peers)

    target, verdict = CASES[case].target, ""
    if target and our_seconds and (peer_seconds or not target.needs_peer):
        verdict = "met" if target.is_met(our_seconds, peer_seconds) else "MISSED"
    return {
        "Case": case,
        OURS: str(ours[0]) if ours else "not run",
        "Ratio": ratio(peer_seconds, our_seconds),
        "Target": target.text if target else "",
        "Verdict": verdict,
        "Peers": ", ".join(f"{each.contestant} {each}" for each in peers),
    }
