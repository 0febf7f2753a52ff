import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gpu_unsup import plot
from tests.plot.seeing import legend_of, pixels_at

MARKERS_AND_DUST = pytest.mark.parametrize("n", [6_000, 90_000])
CENTRES = np.array([[0.0, 0], [10, 0], [0, 10]])
WHITE = np.ones(3)


def blobs(n):
    labels = np.arange(n) % 3
    return CENTRES[labels] + np.random.default_rng(0).normal(0, 0.3, (n, 2)), labels


def test_each_point_is_drawn_once_in_its_clusters_colour(backend, ax):
    points, labels = blobs(60)
    assert plot.clusters(backend.device.put(points), backend.device.put(labels), ax=ax) is ax
    (markers,) = ax.collections
    drawn = dict(zip(map(tuple, markers.get_offsets().data), markers.get_facecolors(), strict=True))
    assert len(drawn) == 60
    for point, label in zip(points, labels, strict=True):
        np.testing.assert_array_equal(drawn[tuple(point)][:3], legend_of(ax)[str(label)])


@MARKERS_AND_DUST
def test_the_picture_agrees_with_its_legend(ax, n):
    points, labels = blobs(n)
    plot.clusters(points, labels - 1, ax=ax)
    key = legend_of(ax)
    assert list(key) == ["0", "1", "noise"]
    assert np.ptp(key["noise"]) == 0
    expected = [key["noise"], key["0"], key["1"], WHITE]
    np.testing.assert_allclose(pixels_at(ax, [*CENTRES, [10, 10]]), expected, atol=0.03)


def test_dust_follows_the_view(ax):
    points, labels = blobs(90_000)
    plot.clusters(points + 5, labels, ax=ax)
    ax.set(xscale="log", xlim=(3, 20), ylim=(8, 2))
    key = legend_of(ax)
    seen = pixels_at(ax, [[5, 5], [15, 5], [9, 5]])
    np.testing.assert_allclose(seen, [key["0"], key["1"], WHITE], atol=0.03)
    ax.set_xlim(100, 200)
    np.testing.assert_array_equal(pixels_at(ax, [[150, 5]]), [WHITE])


def test_a_vector_file_holds_dust_as_one_sharp_image(ax):
    plot.clusters(*blobs(90_000), ax=ax)
    ax.figure.savefig(file := io.StringIO(), format="svg", dpi=200)
    (encoded,) = re.findall(r'base64,([^"]+)"', file.getvalue())
    image = Image.open(io.BytesIO(base64.b64decode(encoded)))
    assert image.width == pytest.approx(200 * ax.bbox.width / ax.figure.dpi, abs=3)
    assert len(file.getvalue()) < 300_000


@MARKERS_AND_DUST
def test_overlapping_clusters_show_equally_and_cover_noise(ax, n):
    ax.figure.set_size_inches(2, 1.4)  # So that the points cover the paper.
    rng = np.random.default_rng(0)
    plot.clusters(rng.uniform(-1, 1, (n, 2)), np.repeat([0, 1, -1], n // 3), ax=ax)
    average = pixels_at(ax, rng.uniform(-0.9, 0.9, (3_000, 2))).mean(axis=0)
    first, second, _ = legend_of(ax).values()
    np.testing.assert_allclose(average, (first + second) / 2, atol=0.1)


@pytest.mark.parametrize("n", [100, 90_000])
@pytest.mark.parametrize("far", [1e3, 1e300])
def test_far_points_go_to_the_edge_and_are_counted(ax, n, far):
    points, labels = blobs(n)
    points[:3] = [[far, 5], [2 * far, 6], [5, -far]]
    plot.clusters(points, labels, ax=ax)
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    assert -3 < left < points[3:, 0].min() < points[3:, 0].max() < right < 13
    assert -3 < bottom < points[3:, 1].min() < points[3:, 1].max() < top < 13
    assert sorted(ax.collections[-1].get_offsets().tolist()) == [
        [5, bottom],
        [right, 5],
        [right, 6],
    ]
    assert "3 far points" in ax.texts[0].get_text()
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_tails_and_small_far_clusters_stay_in_view(ax, seed):
    points = np.random.default_rng(seed).exponential(size=(1_000, 2))
    points[:20] += 1_000 * seed
    plot.clusters(points, ax=ax)
    assert not ax.texts
    assert all(ax.viewLim.contains(*point) for point in points)


@pytest.mark.parametrize("n", [1, 50, 30_000])
def test_equal_points_show(ax, n):
    plot.clusters(np.full((n, 2), 7.0), ax=ax)
    assert ax.get_legend() is None
    around = 7 + np.mgrid[-4:5, -4:5].reshape(2, -1).T * ax.viewLim.size / ax.bbox.size
    assert pixels_at(ax, around).min() < 0.5


@pytest.mark.parametrize("name", ["pandas", "polars"])
def test_names_stay_as_typed(ax, name):
    library = pytest.importorskip(name)
    frame = library.DataFrame({r"$\oops$": [0, 1, 2], "age": [1.5, 2, 0]})
    names = [r"$\5 to $9", "_private", "x" * 100 + "!"]
    plot.clusters(frame, library.Series(names), ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\oops$", "age")
    assert list(legend_of(ax)) == [*names[:2], "x" * 14 + "…" + "x" * 12 + "!"]
    ax.figure.savefig(io.BytesIO())  # A formula that does not parse would raise here.


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([2.0, -1.0, 0.0], ["0", "2", "noise"]),
        ([10**12, -5, 7], ["-5", "7", "1000000000000"]),
        ([True, False, True], ["False", "True"]),
        ([-1, -1, -1], ["noise"]),
        (np.array([[1], [0], [1]], np.uint8), ["0", "1"]),
        (pd.Series(["b", "a", "b"], index=[9, 8, 7], dtype="category"), ["a", "b"]),
    ],
)
def test_kinds_of_labels(ax, labels, names):
    assert list(legend_of(plot.clusters(CENTRES, labels, ax=ax))) == names


def test_a_cluster_keeps_its_colour_when_others_are_absent(ax):
    full = legend_of(plot.clusters(CENTRES, [0, 1, 2], ax=ax))
    np.testing.assert_array_equal(
        legend_of(plot.clusters(CENTRES, [2, -1, 2], ax=ax))["2"], full["2"]
    )


def test_many_clusters_differ_in_colour_and_the_largest_are_named(ax):
    labels = np.r_[np.arange(3_000), np.arange(500, 520)]
    plot.clusters(np.random.default_rng(0).random((len(labels), 2)), labels, ax=ax)
    colours = np.unique(ax.collections[0].get_facecolors()[:, :3], axis=0)
    assert len(colours) == 3_000
    assert np.ptp(colours, axis=1).min() > 0.2  # None passes for noise.
    assert list(legend_of(ax)) == list(map(str, range(500, 520)))
    assert "3,000" in ax.get_legend().get_title().get_text()


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        (np.zeros((4, 3)), None, "2 columns, not 3.*PCA"),
        ([[1], [2]], None, "2 columns, not 1"),
        (np.zeros(4), None, "2D array for points"),
        (np.zeros((0, 2)), None, "points is empty"),
        ([[0, 0], [1, np.nan]], None, "NaN or infinity in row 1"),
        (pd.DataFrame({"x": [1], "town": ["Ayr"]}), None, "town"),
        (CENTRES, [0, 1], "2 labels for 3 rows"),
        (CENTRES, ["a", None, "b"], "missing or infinite label in row 1"),
    ],
)
def test_bad_input_is_refused_before_drawing(ax, points, labels, message):
    with pytest.raises(ValueError, match=message):
        plot.clusters(points, labels, ax=ax)
    assert not ax.has_data()
