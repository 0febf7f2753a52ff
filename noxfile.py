"""The project's checks. `nox -l` lists them; arguments after `--` go to the session's tool."""

import os
import shutil
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests", "docs", "install"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"

ROOT = Path(__file__).parent
PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
WORKERS = ["--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]


def groups(*names: str) -> list[str]:
    """The requirements in these dependency groups, which pip before 25.1 cannot read itself."""
    return list(nox.project.dependency_groups(PYPROJECT, *names))


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the direction of imports."""
    session.install("-e", ".[cli,plot]", *groups("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, which need no GPU."""
    session.install("-e", ".[cli,plot]", *groups("test", "cuda-compiler"))
    session.run("pytest", *WORKERS, *session.posargs)


@nox.session(python="3.11", venv_backend="uv", reuse_venv=False)
def oldest(session: nox.Session) -> None:
    """Run the CPU's tests at the dependencies' floors. It needs uv."""
    # It passes, but an older Dask cluster never closes once one of its workers has been killed.
    hangs = "--deselect=tests/sources/test_dask.py::test_on_worker_processes"
    test_versions(session, "lowest-direct", hangs)


@nox.session(venv_backend="uv", reuse_venv=False)
def newest(session: nox.Session) -> None:
    """Run the CPU's tests with the newest dependencies. It needs uv."""
    test_versions(session, "highest")


def test_versions(session: nox.Session, resolution: str, *options: str) -> None:
    session.install(f"--resolution={resolution}", "-e", ".[cli,dask,plot]", *groups("test"))
    session.run("pytest", *WORKERS, "-m", "not emulated and not cuda", *options, *session.posargs)


@nox.session
def integration(session: nox.Session) -> None:
    """Test beside real PyTorch, JAX, BERTopic and scanpy, which are a large download."""
    session.install("-e", ".", *groups("integration"))
    session.run("pytest", "tests/integration", *session.posargs)


@nox.session
def sklearn(session: nox.Session) -> None:
    """Run scikit-learn's own tests on this library, and compare the failures with a table."""
    session.install("-e", ".", "scikit-learn==1.9.*", *groups("test"))
    session.run("python", "-m", "tests.sklearn_suite", *session.posargs)


@nox.session
@nox.parametrize("width", [32, 64, 128], ids=["32", "64", "128"])
def vectors(session: nox.Session, width: int) -> None:
    """Run the CPU's tests with vectors of this many bytes, checking every access to an array."""
    session.install("-e", ".[cli,plot]", *groups("test"))
    session.run("python", "-m", "tests.kernels.cpu.widths", str(width), *WORKERS, *session.posargs)


@nox.session
def processors(session: nox.Session) -> None:
    """Compile every estimator's vector kernels for SSE2, NEON and AVX-512."""
    session.install("-e", ".", *groups("test"))
    everything = {"GPU_UNSUP_COMPILE_ALL": "1"}
    session.run("pytest", "tests/kernels/cpu/test_widths.py", *session.posargs, env=everything)


@nox.session(name="compile")
@nox.parametrize("compiler", ["cuda12-compiler", "cuda-compiler"], ids=["cuda12", "cuda13"])
def compile_cuda(session: nox.Session, compiler: str) -> None:
    """Compile every CUDA instantiation for every supported architecture, without a GPU."""
    session.install("-e", ".", *groups("test", compiler))
    everything = {"GPU_UNSUP_COMPILE_ALL": "1", "GPU_UNSUP_REQUIRE_CUDA_CHECKS": "1"}
    session.run("pytest", "tests/kernels/cuda/test_compile.py", *session.posargs, env=everything)


@nox.session
def gpu(session: nox.Session) -> None:
    """Test and time a real GPU. GPU_UNSUP_EXTRA=cuda12 suits a driver older than CUDA 13."""
    # The CUDA libraries are a large download, wasted on a machine with no driver.
    if shutil.which("nvidia-smi") is None:
        session.error("No NVIDIA driver was found (nvidia-smi is not on the PATH).")
    session.install(
        "-e", f".[cli,plot,{os.environ.get('GPU_UNSUP_EXTRA', 'cuda13')}]", *groups("test")
    )
    session.run("python", "bench/gpu.py", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time the CPU path beside its peers."""
    session.install("-e", ".", *groups("bench"))
    session.run("pytest", "bench", "--benchmark-autosave", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/; a broken link fails it."""
    session.install(*groups("docs"))
    session.run("mkdocs", "build", "--strict")


@nox.session
def pictures(session: nox.Session) -> None:
    """Redraw docs/images/ by running the manual's code."""
    session.install("-e", ".[plot]", *groups("test"))
    session.run("python", "-m", "tests.manual")


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"], ids=["wheel", "git"])
def install(session: nox.Session, source: str) -> None:
    """Install without extras and run the demo outside the checkout. `git` takes the last commit."""
    with TemporaryDirectory() as elsewhere:
        if source == "wheel":
            session.run("python", "-m", "pip", "wheel", "-q", "--no-deps", "-w", elsewhere, ".")
            session.install(*Path(elsewhere).glob("*.whl"))
        else:
            session.install(f"git+{ROOT.as_uri()}")
        with session.chdir(elsewhere):
            session.run("gpu-unsup", "demo", env={"PYTHONPATH": None})

    environment = {"base": session.virtualenv.location}
    site_packages = Path(sysconfig.get_path("purelib", "venv", environment))
    for pattern in ("*.cu", "*.cuh", "py.typed"):
        expected = package_files(ROOT, pattern)
        if not expected or package_files(site_packages, pattern) != expected:
            session.error(f"The installed {pattern} files are not the checkout's.")


def package_files(parent: Path, pattern: str) -> set[Path]:
    return {path.relative_to(parent) for path in (parent / "gpu_unsup").rglob(pattern)}
