"""The plots: what they draw, that their size is bounded, and that users' text stays text."""

import doctest

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from sklearn import metrics

import gpuclust
from gpuclust import plot
from gpuclust.plot.canvas import NOISE, colors_of
from tests.datasets import boxes

matplotlib.use("agg")

THREE = [[0, 0, 0], [30, 0, 5], [0, 40, 9]]
NO_FORMULA = r"_$\nothing_$"  # matplotlib raises if it reads this as one


@pytest.fixture
def ax():
    return Figure().subplots()


def rendered(ax):
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize("name", plot.__all__)
def test_each_example_runs_on_a_new_figure(name):
    runner = doctest.DocTestRunner()
    runner.run(doctest.DocTestFinder().find(getattr(plot, name), name, globs={})[0])
    assert pyplot.get_fignums()
    pyplot.close("all")
    assert runner.tries
    assert not runner.failures


def test_dots_have_their_clusters_colours_and_noise_lies_below(ax):
    X, labels = np.array([[0, 0], [0, 2], [5, 5], [9, 0], [np.nan, 0]]), [4, 4, 7, -1, -3]
    dots, centres = plot.clusters(X, labels, ax=ax).collections
    shown = dict(zip(map(tuple, dots.get_offsets()), map(tuple, dots.get_facecolors()[:, :3]), strict=True))
    assert next(iter(shown.items())) == ((9, 0), to_rgb(NOISE))
    assert shown[0, 0] == shown[0, 2] != shown[5, 5]
    assert centres.get_offsets().tolist() == [[0, 1], [5, 5]]


def test_a_projection_keeps_a_planes_distances(ax):
    X, groups = boxes(THREE, 20, 0.01)
    centres = plot.clusters(X + 1e9, groups, np.array(THREE) + 1e9, ax=ax).collections[1].get_offsets()
    np.testing.assert_allclose(
        metrics.pairwise_distances(centres.data), metrics.pairwise_distances(THREE), 1e-4
    )


def test_many_rows_become_an_image_that_keeps_a_lone_one(ax):
    X, groups = boxes([[0, 0], [30, 0]], 100_000, 1)
    X[0], groups[0] = (15, 50), -1
    image = rendered(plot.clusters(X, groups, ax=ax)).images[0].get_array()
    assert len(ax.collections[0].get_offsets()) == 2
    top = image[len(image) // 2 :]
    np.testing.assert_allclose(top[top[..., 3] > 0][:, :3], [to_rgb(NOISE)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [np.ones((5, 3)), np.arange(5.0)[:, None], np.ones((30_000, 2))])
@pytest.mark.parametrize("label", [0, -1])
def test_flat_tables_can_be_drawn(ax, X, label):
    title = rendered(plot.clusters(X, np.full(len(X), label), ax=ax)).get_title()
    assert title == ("0 clusters, 100.0% noise" if label else "1 cluster")


def test_blades_outline_the_sorted_silhouettes(ax, device):
    X, groups = boxes(THREE, 20, 9)
    groups[:6] = -1
    scores = metrics.silhouette_samples(X[6:], groups[6:])
    for group, blade in enumerate(
        plot.silhouette(X, groups, device=device, ax=ax).collections[0].get_paths()
    ):
        np.testing.assert_allclose(blade.vertices[1:-2:2, 0], -np.sort(-scores[groups[6:] == group]))
    assert ax.get_title() == f"Mean silhouette {scores.mean():.2f} (10.0% noise left out)"
    assert "30 sampled rows" in plot.silhouette(X, groups, sample_size=30, ax=ax).get_title()


def test_a_dendrogram_has_scipys_leaves_and_cuts_the_largest_gap(ax):
    X = boxes(THREE, 8, 1)[0]
    tree = hierarchy.linkage(X, "average")
    plot.dendrogram(tree, ax=ax)
    assert [int(text.get_text()) for text in ax.get_xticklabels()] == hierarchy.leaves_list(tree).tolist()
    assert ax.lines[0].get_ydata()[0] == pytest.approx(tree[-3:-1, 2].mean())
    assert len(np.unique(ax.collections[0].get_colors(), axis=0)) == 4
    assert plot.dendrogram(tree, height=tree[-5, 2], ax=ax).get_title().startswith("5 clusters")
    model = gpuclust.AgglomerativeClustering(compute_distances=True).fit(X)
    assert [text.get_text() for text in plot.dendrogram(model, max_leaves=3, ax=ax).get_xticklabels()] == [
        "(8)"
    ] * 3


def test_a_deep_tree_is_cut_back(ax):
    steps = np.arange(200_000)
    chain = np.column_stack([steps + 1, np.where(steps, len(steps) + steps, 0), steps + 1, steps + 2])
    assert len(rendered(plot.dendrogram(chain, ax=ax)).collections[0].get_segments()) == 58
    assert ax.get_xticklabels()[-1].get_text() == "(199,972)"


def test_icicles_are_as_wide_as_their_clusters_and_as_coloured(ax):
    X = np.vstack([boxes([centre], size, 1)[0] for centre, size in zip(THREE, (20, 30, 40), strict=True)])
    model = gpuclust.HDBSCAN(20).fit(X)
    icicles = rendered(plot.condensed_tree(model, ax=ax)).collections[0]
    widths = [round(np.ptp(path.vertices[:, 0])) for path in icicles.get_paths()]
    colours = dict(zip(widths, icicles.get_facecolors()[:, :3].tolist(), strict=True))
    assert [colours[size] for size in (20, 30, 40, 90)] == colors_of(
        np.append(model.labels_[[0, 20, 50]], -1)
    ).tolist()


def test_a_bushy_condensed_tree_is_cut_back(ax):
    X = np.random.RandomState(0).rand(5000, 2).round(2)
    plot.condensed_tree(gpuclust.HDBSCAN(3).fit(X), max_leaves=10, ax=ax)
    assert "the largest 10 of" in rendered(ax).get_title()
    assert len(ax.collections[0].get_paths()) <= 30


def test_a_long_curve_is_thinned_but_keeps_its_ends(ax):
    drawn = plot.k_distance(np.arange(1e6)[::-1], ax=ax).lines[0].get_ydata()
    assert len(drawn) <= 2000
    assert drawn[[0, -2, -1]].tolist() == [0, 999_998, 999_999]


def test_each_result_draws_its_numbers():
    X, groups = boxes(THREE, 30, 3)
    axes, options = Figure().subplots(5), {"n_init": 1, "n_refs": 2, "random_state": 0}
    choice, gaps = (run(X, range(1, 5), **options) for run in (gpuclust.choose_k, gpuclust.gap_statistic))
    assert choice.plot(axes[0]).lines[0].get_ydata().tolist() == choice.table["inertia"].tolist()
    bars = np.array(gaps.plot(axes[1]).collections[0].get_segments())
    np.testing.assert_allclose(np.ptp(bars[..., 1], axis=1), 2 * choice.table["gap_error"])
    found = gpuclust.suggest_eps(X)
    assert [line.get_ydata()[0] for line in found.plot(axes[2]).lines[1:]] == [*found.table.index, found.knee]
    compared = gpuclust.compare(X, {NO_FORMULA: groups})
    assert compared.plot(axes[3]).patches[0].get_width() == compared.table["silhouette"].iloc[0]
    stable = gpuclust.stability(X, gpuclust.KMeans(3), n_resamples=2, random_state=0)
    assert [bar.get_height() for bar in rendered(stable.plot(axes[4])).patches] == [1, 1, 1]


def test_users_text_is_never_a_formula():
    X, groups = boxes([[0, 0], [9, 9]], 3, 1)
    names, axes = np.array([NO_FORMULA, "plain"])[groups], Figure().subplots(3)
    plot.clusters(pd.DataFrame(X, columns=[NO_FORMULA, "y"]), names, ax=axes[0])
    plot.silhouette(X, names, ax=axes[1])
    rendered(plot.dendrogram(hierarchy.linkage(X), labels=names, ax=axes[2]))
    assert len(axes[0].get_legend().get_texts()) == 2
    axes[0].set_title(NO_FORMULA)
    with pytest.raises(ValueError, match="nothing"):
        rendered(axes[0])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda X: plot.clusters(X, [0, 1]), "inconsistent numbers"),
        (lambda X: plot.clusters(X, [0] * 4, [[1]]), "centers has 1 columns"),
        (lambda X: plot.silhouette(X, [0, 0, -1, -1]), "two clusters"),
        (lambda X: plot.elbow(X), "column named 'inertia'"),
        (lambda X: plot.k_distance(X), "one distance for each row"),
        (lambda X: plot.dendrogram(X), "no linkage"),
        (lambda X: plot.dendrogram(gpuclust.AgglomerativeClustering().fit(X)), "compute_distances"),
        (lambda X: plot.dendrogram(hierarchy.linkage(X), n_clusters=5), "from 1 to 4"),
        (lambda X: plot.dendrogram(hierarchy.linkage(X), n_clusters=2, height=1), "not both"),
        (lambda X: plot.condensed_tree(gpuclust.HDBSCAN()), "fitted HDBSCAN"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(np.arange(16.0).reshape(4, 4))


def test_counts_may_be_numpy_integers():
    rows = np.array([[0.0], [1], [2], [10], [11], [12], [30], [31], [32]])
    tree = plot.dendrogram(gpuclust.linkage(rows), n_clusters=np.int64(3), max_leaves=np.int64(4))
    assert tree.get_title().startswith("3 clusters")
    icicles = plot.condensed_tree(gpuclust.HDBSCAN(3, copy=True).fit(rows), max_leaves=np.int64(2))
    assert icicles.get_title() == "3 clusters selected (the largest 2 of 3 branches)"
