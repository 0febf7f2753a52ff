import subprocess
import sys

import pytest
from matplotlib import pyplot

import gpu_unsup
from gpu_unsup import plot


def test_without_axes_each_plot_gets_a_figure_of_its_own():
    pyplot.switch_backend("agg")
    first, second = plot.clusters([[0, 1]]), gpu_unsup.plot.k_distances([1, 2])
    assert first.figure is not second.figure
    assert second.figure is pyplot.gcf()
    pyplot.close("all")


def test_a_figure_is_not_axes(ax):
    with pytest.raises(TypeError, match=r"one matplotlib Axes, or None\. Got Figure"):
        plot.clusters([[0, 1]], ax=ax.figure)


def test_matplotlib_is_optional_and_pyplot_is_not_needed():
    script = """
import sys, gpu_unsup
sys.modules["matplotlib"] = None
try:
    gpu_unsup.plot
except ImportError as error:
    print(error)
del sys.modules["matplotlib"]
from matplotlib.figure import Figure
gpu_unsup.plot.clusters([[0, 1]], ax=Figure().subplots())
assert "matplotlib.pyplot" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "pip install matplotlib" in result.stdout
