"""What `verbose` shows: progress bars on standard error, and lines on standard output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeAlias

# None means that nobody reads, so figures that only a line would show are not worked out.
Log: TypeAlias = Callable[[str], None] | None


def log_for(verbose: int | str) -> Log:
    if not verbose or verbose == "bars":
        return None

    from tqdm.auto import tqdm

    return tqdm.write  # Unlike print, it keeps clear of the bars.


class Advance(Protocol):
    def __call__(self, **figures: float) -> None:
        """Count one step, and show `figures` beside the bar."""


@contextmanager
def progress(title: str, total: int, *, shown: bool) -> Iterator[Advance]:
    """A bar of at most `total` steps. Hidden, it costs nothing, not even an import."""
    if not shown:
        yield lambda **figures: None
        return

    from tqdm.auto import tqdm

    with tqdm(desc=title, total=total) as bar:

        def advance(**figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update()

        yield advance
        bar.total = bar.n  # Converging early is finishing, not stalling.
