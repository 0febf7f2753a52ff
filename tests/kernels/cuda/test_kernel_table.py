"""The table of kernels, from a profile that is given."""

from bench import kernel_table
from bench.cases import CASES
from bench.kernel_work import Work
from gpu_unsup.kernels.cuda.catalog import KERNELS


def test_each_main_kernel_is_held_to_the_limit_that_binds_it():
    events = [
        *[("void post_moves<float>(float const*, int)", 0.001)] * 2,
        ("screen_tensor_short(unsigned int const*)", 0.004),
        ("void cub::detail::DeviceScanKernel<cub::Policy>(int*)", 0.0018),
        *[("Memcpy DtoH (Device -> Pageable)", 0.0001)] * 2,
    ]
    works = {"screen_tensor": Work(1e9, 2e12, "half"), "post_moves": Work(5e8)}
    limits = {"memory": 1e12, "float32": 1e13, "half": 1e15}
    resources = {"post_moves": ("90", "20", "31%")}
    assert list(kernel_table.lines("case", 0.01, events, resources, works, limits)) == [
        ("**`case`**", 6, "10", "", "", "", "", "", "2 host reads; GPU busy 80%"),
        ("`screen_tensor_short`", 1, "4", "", "", "", "1", "2", "50%, half"),
        ("`post_moves`", 2, "2", "90", "20", "31%", "0.5", "", "25%, memory"),
        ("`DeviceScanKernel`", 1, "1.8", "", "", "", "", "", ""),
    ]


def test_a_rehearsal_has_formulas_only_for_kernels_that_exist(capsys):
    needs_no_files = [name for name in CASES if CASES[name].needs_gpu and "fashion" not in name]
    kernel_table.main(["--rehearse", *needs_no_files])
    rows = [line.split("`")[1::2] for line in capsys.readouterr().out.splitlines()[2:]]
    assert {case for case, _ in rows} == set(needs_no_files)
    for _, start in rows:
        assert any(function.startswith(start) for function, _ in KERNELS), start
