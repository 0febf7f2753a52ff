"""Label the rows of a file with k-means."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from time import perf_counter

import gpu_unsup
from gpu_unsup.cli.options import add_device_option, add_input_options, whole_number
from gpu_unsup.cli.wording import count, listing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--k", type=whole_number(1, 2**31 - 1), required=True, help="the number of clusters"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="a .csv, .tsv or .parquet file for the labelled rows, or .npy for the labels alone",
    )
    parser.add_argument(
        "--seed", type=whole_number(0, 2**32 - 1), default=0, help="picks the start (default: 0)"
    )
    add_device_option(parser)
    parser.add_argument(
        "--label-column",
        default="cluster",
        metavar="NAME",
        help="the new column's name (default: cluster)",
    )
    add_input_options(parser)


def run(arguments: Namespace) -> None:
    import numpy as np

    from gpu_unsup.cli import files
    from gpu_unsup.diagnostics import require_device

    require_device(arguments.device)
    with files.replacing(arguments.output, source=arguments.file) as draft:
        rows = files.read_rows(arguments)
        write_labels = files.label_writer(draft, rows, arguments.label_column)
        n_rows, n_columns = rows.features.shape
        if arguments.k > n_rows:
            raise ValueError(
                f"--k is {arguments.k}, but the file has only {count(n_rows, 'row')}. Lower --k."
            )
        print(f"Read {count(n_rows, 'row')}.", *rows.notes, sep="\n")
        print(f"Clustering {count(n_columns, 'column')} as {rows.features.dtype}.", flush=True)

        model = gpu_unsup.KMeans(
            arguments.k,
            random_state=arguments.seed,
            device=arguments.device,
            verbose=int(sys.stderr.isatty()),
        )
        start = perf_counter()
        model.fit(rows.features)
        seconds = perf_counter() - start
        notes = write_labels(model.labels_)

    sizes = np.bincount(model.labels_, minlength=arguments.k)
    print(
        f"Fitted on {model.device_} in {seconds:.2f} s: "
        f"{count(model.n_iter_, 'iteration')}, inertia {model.inertia_:.6g}.",
        f"Cluster sizes: {listing([str(size) for size in sizes])}.",
        *notes,
        f"Wrote {arguments.output}.",
        sep="\n",
    )
