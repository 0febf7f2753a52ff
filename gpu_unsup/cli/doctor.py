"""List the devices and libraries found, and check each GPU against the CPU."""

from argparse import ArgumentParser, Namespace

import gpu_unsup


def add_arguments(parser: ArgumentParser) -> None:
    """There are none."""


def run(arguments: Namespace) -> None:
    from gpu_unsup import diagnostics

    print("Libraries")
    for name, version in diagnostics.library_versions().items():
        print(f"  {name:<26}{version}")
    print(f"Devices\n  cpu: {diagnostics.describe_cpu()}", flush=True)

    faulty = []
    for gpu in diagnostics.check_gpus():
        print(f"  {gpu.name}: {gpu.description}")
        for finding in gpu.findings:
            print(f"    {'ok' if finding.passed else 'FAILED':<8}{finding.name}: {finding.detail}")
        if not all(finding.passed for finding in gpu.findings):
            faulty.append(gpu.name)
    if faulty:
        raise gpu_unsup.DeviceError(
            f"{' and '.join(faulty)} failed the checks. Use --device cpu or GPU_UNSUP_DEVICE=cpu."
        )
