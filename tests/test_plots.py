"""What all plots and all results have in common, through the public names."""

import html
import sys

import numpy as np
import pytest

import jaxmc as mc

DRAWS = np.random.default_rng(0).normal(size=(64, 201))
DRAWS = DRAWS[:, 1:] + DRAWS[:, :-1]
WEATHER = mc.FiniteChain([[0.9, 0.1], [0.3, 0.7]])
ARRAYS = {
    "agreement": ([2, 5], [2.1, 4.9], [1.9, 4.7], [2.3, 5.1]),
    "autocorrelation": ([1, 0.5, 0.25],),
    "distance": ([1, 0.5, 0.25],),
    "efficiency": ([1, 2, 4], [1, 1.2, 0.9]),
    "meeting_times": ([1, 1, 2, 5],),
    "trace": (DRAWS,),
}
CURVES = ["advice", "autocovariance", "bound", "bracket", "meetings", "optimum", "tv", "verified"]


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.close("all")
    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="module")
def results():
    bracket = mc.coupling.bracket(WEATHER, 1, chains=1024, seed=0)
    return {
        "advice": mc.thinning.advise(DRAWS, theta=10),
        "autocovariance": mc.stats.autocovariance(DRAWS),
        "bound": bracket.above,
        "bracket": bracket,
        "meetings": bracket.above.meetings,
        "optimum": mc.thinning.optimum(10, rho=0.9),
        "tv": bracket.below,
        "verified": mc.thinning.verify(rho=0.5, theta=1, precision=0.1),
        "acceptance": mc.thinning.best_acceptance(10),
        "chain": WEATHER,
        "schedule": mc.thinning.schedule([1, 10], rho=[0.5, 0.9]),
        "summary": mc.stats.summarise(DRAWS),
        "tables": mc.thinning.tables(theta=[1], rho=[0.5]),
    }


def check_axes(pyplot, draw):
    """`draw` uses the axes that it is given, and otherwise makes a figure of its own."""
    figure, (given, current) = pyplot.subplots(2)
    assert draw(ax=given) is given and pyplot.get_fignums() == [figure.number]
    own = draw()
    assert own.figure is not figure and not current.has_data()
    assert all(ax.has_data() and ax.get_xlabel() and ax.get_ylabel() for ax in (given, own))


@pytest.mark.parametrize("name", mc.plot.__all__)
def test_a_function_draws_on_labelled_axes(pyplot, name):
    check_axes(pyplot, lambda **ax: getattr(mc.plot, name)(*ARRAYS[name], **ax))


@pytest.mark.parametrize("name", CURVES)
def test_a_result_draws_on_labelled_axes(pyplot, results, name):
    check_axes(pyplot, results[name].plot)


def test_the_advice_shows_its_band_and_its_k(pyplot, results):
    advice = results["advice"]
    ax = advice.plot()
    k, edges = ax.collections[0].get_paths()[0].vertices.T
    band = edges[k == advice.k]
    assert [band.min(), band.max()] == pytest.approx([advice.gain_lower, advice.gain_upper])
    assert ax.get_legend_handles_labels()[1] == [f"k = {advice.k}"]


def test_a_distance_shows_its_band_and_its_noise_floor(pyplot, results):
    curve = results["tv"]
    handles, labels = curve.plot().get_legend_handles_labels()
    drawn = dict(zip(labels, handles, strict=True))
    np.testing.assert_array_equal(drawn["noise floor"].get_ydata(), curve.noise_floor)
    edges = drawn["confidence band"].get_paths()[0].vertices[:, 1]
    assert set(edges) == {*curve.lower, *curve.upper}


@pytest.mark.parametrize("name", mc.plot.__all__)
def test_without_matplotlib_the_error_names_the_extra(monkeypatch, name):
    for module in ("matplotlib", "matplotlib.pyplot"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(mc.errors.MissingExtraError, match=r"matplotlib.*\[plot\]"):
        getattr(mc.plot, name)(*ARRAYS[name])


def test_a_notebook_shows_each_result_as_a_table_with_all_its_words(results):
    for name, result in results.items():
        page = result._repr_html_()
        assert "<table>" in page and "<td>" in page, name
        assert all(html.escape(word) in page for word in repr(result).split()), name


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: mc.plot.trace({"a": [1, 2]}), "array of numbers"),
        (lambda: mc.plot.meeting_times([]), "array of numbers"),
        (lambda: mc.plot.efficiency([1, 2], [1, 2, 3]), "2 entries"),
        (lambda: mc.plot.autocorrelation([[0.3, 0.2], [0.1, 0.5]]), "1 at lag 0"),
    ],
)
def test_plots_refuse_what_they_cannot_draw(draw, message):
    with pytest.raises(mc.errors.InputError, match=message):
        draw()


def test_a_run_draws_its_first_number():
    run = mc.sample(mc.models.ar1(0.5), [3.0, 0.0], chains=1, draws=5, seed=0)
    assert run.plot().lines[0].get_ydata().tolist() == run.draws[0, :, 0].tolist()
