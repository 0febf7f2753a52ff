"""Each case's ratios, held against its target."""

from collections.abc import Iterable
from itertools import groupby
from math import inf
from statistics import geometric_mean, median
from typing import NamedTuple

from bench.case import OURS, SKLEARN
from bench.cases import CASES
from bench.targets import NO_SLOWER
from gpu_unsup.timing import Outcome, fastest, ratio


class Race(NamedTuple):
    """One case's outcomes, quickest first. Only right answers give a time."""

    case: str
    outcomes: list[Outcome]

    def seconds(self, name: str) -> float | None:
        return fastest(each for each in self.outcomes if each.contestant == name)

    @property
    def peers(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.contestant != OURS]

    def lead(self, their_seconds: float | None) -> float:
        if not (ours := self.seconds(OURS)):
            return 0
        return their_seconds / ours if their_seconds else inf

    @property
    def verdict(self) -> str:
        target, ours = CASES[self.case].target, self.seconds(OURS)
        if not (target and ours):
            return ""
        theirs = self.seconds(SKLEARN) if target.is_against_sklearn else fastest(self.peers)
        if target.needs_peer and not theirs:
            return ""
        return "met" if target.is_met(ours, theirs) else "MISSED"


def compare(outcomes: Iterable[Outcome]) -> list[dict[str, str]]:
    """A row of the table for each case, failures first, then the lowest ratio to a peer."""
    races = sorted(_races(outcomes), key=lambda race: race.lead(fastest(race.peers)))
    return [_row(race) for race in races]


def summary(outcomes: Iterable[Outcome]) -> str:
    grid = [race for race in _races(outcomes) if CASES[race.case].target is NO_SLOWER]
    n_failed = sum(
        each.contestant == OURS and each.status != "ok" for race in grid for each in race.outcomes
    )
    grid = [race for race in grid if race.verdict]
    if not grid:
        return ""
    over_sklearn = [race.lead(race.seconds(SKLEARN)) for race in grid]
    over_fastest = geometric_mean(race.lead(fastest(race.peers)) for race in grid)
    return (
        f"Over the grid's {len(grid)} calls that scikit-learn has too, the geometric mean is "
        f"{geometric_mean(over_sklearn):.1f}x scikit-learn (target: 4x; median: "
        f"{median(over_sklearn):.1f}x) and {over_fastest:.1f}x the fastest peer. "
        f"Calls over 5 ms that are slower than scikit-learn's: "
        f"{sum(race.verdict == 'MISSED' for race in grid)}. "
        f"Calls left out because ours gave no right answer: {n_failed}."
    )


def _races(outcomes: Iterable[Outcome]) -> list[Race]:
    return [
        Race(case, sorted(group, key=lambda each: each.seconds or inf))
        for case, group in groupby(outcomes, lambda each: each.case)
    ]


def _row(race: Race) -> dict[str, str]:
    ours, target = race.seconds(OURS), CASES[race.case].target
    return {
        "Case": race.case,
        OURS: next((str(each) for each in race.outcomes if each.contestant == OURS), "not run"),
        "Ratio": ratio(fastest(race.peers), ours),
        "To sklearn": ratio(race.seconds(SKLEARN), ours),
        "Target": target.text if target and race.verdict else "",
        "Verdict": race.verdict,
        "Peers": ", ".join(f"{each.contestant} {each}" for each in race.peers),
    }
