"""List the devices and libraries found, and check each GPU against the CPU."""

from argparse import ArgumentParser, Namespace

from gpu_unsup.cli.report import Report


def add_arguments(parser: ArgumentParser) -> None:
    """There are none."""


def run(arguments: Namespace, report: Report) -> str | None:
    from gpu_unsup import diagnostics

    versions, cpu = diagnostics.library_versions(), diagnostics.describe_cpu()
    lines = (f"  {name:<26}{version}" for name, version in versions.items())
    report.say("Libraries", *lines, "Devices", f"  cpu: {cpu}", libraries=versions, cpu=cpu)

    gpus, faulty = [], []
    for gpu in diagnostics.check_gpus():
        report.say(f"  {gpu.name}: {gpu.description}")
        for check in gpu.findings:
            report.say(f"    {'ok' if check.passed else 'FAILED':<8}{check.name}: {check.detail}")
        gpus.append(gpu._asdict() | {"findings": [check._asdict() for check in gpu.findings]})
        if not all(check.passed for check in gpu.findings):
            faulty.append(gpu.name)
    report.say(gpus=gpus)
    if not faulty:
        return None
    return f"{' and '.join(faulty)} failed the checks. Use --device cpu or GPU_UNSUP_DEVICE=cpu."
