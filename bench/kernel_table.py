"""Print, in Markdown, each GPU case's main kernels against the card's limits.

Run it as `python -m bench.kernel_table [CASE ...]`. It needs PyTorch, whose profiler reads CUDA's
record of every launch and copy, the libraries' included.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

from bench.case import OURS, Missing, Settings
from bench.cases import CASES
from bench.kernel_work import Work, work_in
from gpu_unsup._core.cuda import open_gpu
from gpu_unsup._core.cuda_source import Kernel

_LEAST_SHARE = 0.05  # Of the time for which the card is busy.
_HEADER = (
    "| Case or kernel | Launches | ms | Registers | Shared KB | Occupancy | GB | TFLOP "
    f"| Of the limit |\n{'|---' * 9}|"
)


def lines(
    case: str,
    seconds: float,
    events: list[tuple[str, float]],
    resources: dict[str, tuple[str, ...]],
    works: dict[str, Work],
    limits: dict[str, float],
) -> Iterator[tuple]:
    """The case and then its kernels. `events` are the profiler's names, with their seconds."""
    times = defaultdict(list)
    for name, duration in events:
        times[_short(name)].append(duration)
    busy, reads = sum(map(sum, times.values())), sum("DtoH" in name for name, _ in events)
    summary = f"{reads} host reads; GPU busy {busy / seconds:.0%}"
    yield f"**`{case}`**", len(events), f"{1e3 * seconds:.4g}", *[""] * 5, summary
    for name in sorted(times, key=lambda name: -sum(times[name])):
        if (spent := sum(times[name])) < _LEAST_SHARE * busy:
            break
        work = next((work for start, work in works.items() if name.startswith(start)), None)
        judged = (*_amounts(work), _of_the_limit(work, spent, limits)) if work else [""] * 3
        used = resources.get(name, [""] * 3)
        yield f"`{name}`", len(times[name]), f"{1e3 * spent:.4g}", *used, *judged


def _short(name: str) -> str:
    return re.split("[<(]", name.removeprefix("void "))[0].split("::")[-1].strip()[:32]


def _amounts(work: Work) -> tuple[str, str]:
    return f"{work.n_bytes / 1e9:.3g}", f"{work.operations / 1e12:.3g}" if work.operations else ""


def _of_the_limit(work: Work, seconds: float, limits: dict[str, float]) -> str:
    floors = {"memory": work.n_bytes, work.unit: work.operations}
    least, bound = max((amount / limits[name], name) for name, amount in floors.items())
    return f"{least / seconds:.0%}, {bound}"


def _best_time(call: Callable[[], Any]) -> float:
    """Of the calls after the first: up to ten, as many as fit in a second."""
    gpu, times = open_gpu(), []
    while len(times) < 2 or (len(times) <= 10 and sum(times[1:]) < 1):
        gpu.synchronize()
        started = perf_counter()
        call()
        gpu.synchronize()
        times.append(perf_counter() - started)
    return min(times[1:])


def _card_limits() -> dict[str, float]:
    """Bytes a second in a copy, and operations a second in cuBLAS's products."""
    torch, side = import_module("torch"), 8192
    values, single = torch.randn(2**29, device="cuda"), torch.randn(side, side, device="cuda")
    half = single.half()
    return {
        "memory": 2 * values.nbytes / _best_time(values.clone),
        "float32": 2 * side**3 / _best_time(lambda: single @ single),
        "half": 2 * side**3 / _best_time(lambda: half @ half),
    }


def _profiled(call: Callable[[], Any]) -> tuple[list[tuple[str, float]], dict[str, tuple]]:
    """The card's events, and what each of the library's kernels takes of a multiprocessor."""
    gpu, profiler, dynamic_bytes = open_gpu(), import_module("torch.profiler"), {}

    def note(kernel: Kernel, *launch: Any, run: Callable = gpu._run) -> None:
        dynamic_bytes[kernel] = launch[-1]
        run(kernel, *launch)

    activities = [profiler.ProfilerActivity.CUDA]
    with patch.object(gpu, "_run", note), profiler.profile(activities=activities) as profile:
        call()
    on_card = [event for event in profile.events() if event.device_type.name == "CUDA"]
    events = [(event.name, event.time_range.elapsed_us() / 1e6) for event in on_card]
    return events, {kernel.function: _resources(kernel, n) for kernel, n in dynamic_bytes.items()}


def _resources(kernel: Kernel, dynamic_bytes: int) -> tuple[str, ...]:
    gpu, driver = open_gpu(), import_module("cupy").cuda.driver
    function = gpu._functions[kernel]
    launch = function.kernel.ptr, kernel.threads, dynamic_bytes
    threads = kernel.threads * driver.occupancyMaxActiveBlocksPerMultiprocessor(*launch)
    occupancy = threads / gpu.handle.attributes["MaxThreadsPerMultiProcessor"]
    shared = function.shared_size_bytes + dynamic_bytes
    return str(function.num_regs), f"{shared / 1024:.0f}", f"{occupancy:.0%}"


def _measured(case: str, settings: Settings, limits: dict[str, float]) -> list[tuple]:
    job = CASES[case].load(settings)
    works = work_in(case, job)
    if settings.rehearse:
        return [(f"`{case}`: `{name}`", *[""] * 5, *_amounts(works[name]), "") for name in works]
    call = next(each for each in CASES[case].contestants if each.name == OURS).prepare(job)
    return list(lines(case, _best_time(call), *_profiled(call), works, limits))


def _alone(function: Callable, *arguments: Any) -> Any:
    """In a new process, since the profiler slows every later launch of the one that used it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: every GPU case")
    parser.add_argument("--fashion-mnist", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument(
        "--rehearse", action="store_true", help="with no card: only the formulas, on 2,000 rows"
    )
    options, limits = parser.parse_args(argv), {}
    settings = Settings(options.fashion_mnist, 2000 if options.rehearse else None, options.rehearse)
    if not options.rehearse:
        print(open_gpu().description)
        limits = _alone(_card_limits)
        print(
            *(f"{name}: {rate / 1e12:.3g}e12 a second" for name, rate in limits.items()), sep="; "
        )
    print(_HEADER)
    measured = _measured if options.rehearse else partial(_alone, _measured)
    for case in options.cases or [name for name, case in CASES.items() if case.needs_gpu]:
        try:
            for cells in measured(case, settings, limits):
                print("|", " | ".join(map(str, cells)), "|", flush=True)
        except Missing as error:
            print(f"| **`{case}`**: {error} |")


if __name__ == "__main__":
    main()
