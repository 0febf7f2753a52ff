"""What went in, and what came out."""

from typing import Any

import numpy as np

import gpu_unsup
from gpu_unsup.cli.report import Report
from gpu_unsup.cli.wording import count, listing
from gpu_unsup.cli.work import scores
from gpu_unsup.cli.work.fitting import Result
from gpu_unsup.cli.work.inputs import Input

_MOST_LINES = 12
_MOST_VALUES = 2**25  # Beyond it, exact medians could take longer than the fit.
_SAMPLE_VALUES = 2**22


def report_input(data: Input, report: Report) -> None:
    n_rows = len(data.rows.values)
    facts = {"rows": n_rows, "skipped_rows": n_rows - len(data.X), "columns": data.rows.names}
    report.say(f"Read {count(n_rows, 'row')}.", **facts)
    report.note(*data.rows.notes)


def report_clusters(data: Input, result: Result, device: str | None, report: Report) -> None:
    labels = result.values
    n_noise, sizes = int((labels < 0).sum()), np.bincount(labels[labels >= 0])
    score = scores.silhouette(result.space, labels, result.metric, device)
    line = f"Found {count(int(np.count_nonzero(sizes)), 'cluster')}"
    line += f" and {count(n_noise, 'row')} of noise (-1)" if n_noise else ""
    line += _scored("silhouette", score, len(labels) - n_noise)
    report.say(line, noise_rows=n_noise, silhouette=score)
    if not sizes.size:
        report.say(clusters=[])
        return
    report.say(f"Cluster sizes: {listing([str(size) for size in sizes])}.")

    description = _describe(data, labels, report)
    which = f"the {_MOST_LINES} largest" if len(sizes) > _MOST_LINES else "each"
    report.say(f"What marks out {which} (medians, against the whole table's):")
    largest = set(np.argsort(-sizes, kind="stable")[:_MOST_LINES].tolist())
    entries = {label: {"label": label, "size": size} for label, size in enumerate(sizes.tolist())}
    for at, label in enumerate(description.labels.tolist()):
        if label < 0 or not (report.as_json or label in largest):
            continue
        marks = [str(mark) for mark in description.marks(label)]
        entries[label] |= {
            "medians": _at(description.medians, at),
            "top_categories": _at(description.top_categories, at),
            "marks": marks,
        }
        report.say(f"  {label}: {', '.join(marks) or 'typical of the whole table'}")
    report.say(clusters=list(entries.values()))


def report_coordinates(result: Result, device: str | None, report: Report) -> None:
    n_rows, width = result.values.shape
    score = scores.trustworthiness(result.space, result.values, result.metric, device)
    line = f"Made {count(width, 'coordinate')}" + _scored("trustworthiness", score, n_rows)
    report.say(line, components=width, trustworthiness=score)


def _scored(name: str, score: float | None, n_rows: int) -> str:
    if score is None:
        return "."
    sample = f" on a sample of {scores.SAMPLE_ROWS:,} rows" if n_rows > scores.SAMPLE_ROWS else ""
    return f"; {name} {score:.3f}{sample}."


def _at(columns: dict[str, np.ndarray], at: int) -> dict[str, Any]:
    return {name: column[at] for name, column in columns.items()}


def _describe(data: Input, labels: np.ndarray, report: Report) -> Any:
    """From the values as they are in the file: not scaled, and with their gaps."""
    rows = data.rows
    picked = None if rows.kept is None else np.flatnonzero(rows.kept)
    if data.X.size > _MOST_VALUES:
        sample = scores.sample_of(len(labels), max(1000, _SAMPLE_VALUES // len(rows.names)))
        labels, picked = labels[sample], sample if picked is None else picked[sample]
        report.note(f"Medians are from a sample of {len(sample):,} rows.")
    values = rows.values if picked is None else rows.values[picked]
    if rows.table is None:
        return gpu_unsup.describe_clusters(values, labels, names=rows.names)

    from gpu_unsup.cli.files.categories import with_categories

    return gpu_unsup.describe_clusters(with_categories(rows, picked, values), labels)
