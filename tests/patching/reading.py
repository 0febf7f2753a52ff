import gpu_unsup


def places():
    """Each reported name's libraries, without the device."""
    found = {}
    for calls in gpu_unsup.patch_report():
        found.setdefault(calls.name, set()).add(calls.ran_on.split()[0])
    return found


def reasons():
    return " ".join(calls.reason for calls in gpu_unsup.patch_report())
