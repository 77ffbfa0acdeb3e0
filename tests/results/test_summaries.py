"""Summaries and comparisons, as numbers, text and HTML."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from families import model_of, simulate
from hypothesis import given, settings
from hypothesis import strategies as st

import bayeslin as bl
from bayeslin._utils.report import Report, number


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_the_mle_table_is_statsmodels(family):
    import statsmodels.api as sm

    data = simulate(family, rows=40)[0]
    X = np.c_[np.ones(40), data[["x0", "x1"]]]
    peer = (
        sm.OLS(data["y"], X).fit() if family == "gaussian" else sm.Logit(data["y"], X).fit(disp=0)
    )
    expected = np.c_[peer.params, peer.bse, peer.conf_int(0.1), peer.tvalues, peer.pvalues]
    assert model_of(family, data).mle().summary(0.9).to_frame().to_numpy()[:3] == pytest.approx(
        expected, rel=1e-5
    )


def test_a_positive_extra_has_an_interval_on_the_log_scale():
    row = model_of("gamma", simulate("gamma", rows=6)[0]).mle().to_frame().loc["shape"]
    assert row["MLE"] - 1.96 * row["se"] < 0.2 * row["MLE"] < row["lower"]
    assert row["lower"] * row["upper"] == pytest.approx(row["MLE"] ** 2)
    assert np.isnan(row["p"])


@settings(max_examples=200, derandomize=True)
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_four_digits_of_any_number_survive(value):
    assert float(number(value)) == pytest.approx(value, rel=5.1e-4, abs=0)


def test_a_narrow_interval_gets_more_digits():
    frame = pd.DataFrame({"lower": [1234.5671], "upper": [1234.5679]})
    assert "1234.5671" in repr(Report("", frame))


def test_a_long_table_is_abridged():
    report = Report("Long", pd.DataFrame({"value": np.arange(500.0)}))
    assert len(repr(report).splitlines()) < 50
    assert "460 rows are not shown" in report._repr_html_()
    assert len(report.to_frame()) == 500


def test_labels_stay_text_and_dropped_rows_are_counted():
    data = {"g": ["<b>", "<script>$x$"] * 4, "y": [1, 2, 3, 5, 2, 7, 4, np.nan]}
    comparison = bl.Model("y ~ g", data, missing="drop").compare(find_map=False, seed=1)
    for shown in (comparison, *comparison.fits.values()):
        assert "<script>" not in shown._repr_html_()
        assert "&lt;script&gt;$x$" in shown._repr_html_()
        assert "dropping 1 " in repr(shown)


def test_a_comparison_holds_each_fits_numbers():
    model = model_of("gaussian", prior="gauss-gamma")
    both = model.compare(find_map=False, seed=1)
    frame = both.to_frame()
    assert list(frame) == ["MLE", "se", "MAP", "mean", "sd", "lower", "upper", "r_hat", "ess"]
    assert list(frame.index) == ["Intercept", "x0", "x1", "sigma"]
    fits = [both.mle._vector, both.mle._spread, both.map._vector, both.posterior._vector]
    assert pytest.approx(np.array(fits)) == frame.iloc[:, :4].to_numpy().T
    off = replace(both.map, estimate=both.map._vector - 0.25, objective=both.map.objective + 2)
    checked = replace(both, find_map=off)
    assert checked.to_frame()["distance"].tolist() == pytest.approx([0.25] * 4)
    assert checked.objective_gap == pytest.approx(2)


def test_an_empty_column_has_its_reason():
    data = {"x": [0, 1, 2, 3], "twice": [0, 2, 4, 6], "y": [1, 3, 2, 5]}
    comparison = bl.Model("y ~ x + twice", data, prior="gauss-gamma").compare(
        find_map=False, seed=1
    )
    assert comparison.to_frame()["MLE"].isna().all()
    assert comparison.to_frame()["mean"].notna().all()
    cause, advice = comparison.reasons["MLE"].split(". ")
    shown = " ".join(repr(comparison).split())
    assert f"No MLE: {cause}." in shown
    assert "proper prior" in advice
    assert "proper prior" not in shown


def test_a_column_may_share_an_extras_name():
    data = simulate("gaussian")[0].rename(columns={"x0": "sigma"})
    comparison = bl.Model("y ~ sigma", data).compare(find_map=False, seed=1)
    assert comparison.to_frame()["MAP"].to_numpy() == pytest.approx(comparison.map._vector)


def test_a_tuned_fit_shows_its_choice_and_the_scale_that_it_held():
    comparison = model_of("gaussian", prior={"name": "gaussian", "lam": "cv"}).compare(
        find_map=False, seed=1
    )
    fit = comparison.map
    assert fit.lam == fit.tuning.lam > 0
    assert comparison.to_frame().loc["sigma", "MAP"] == fit.extras["sigma"]
    assert " ".join(str(fit.tuning).split()) in " ".join(repr(fit).split())
    assert model_of("gaussian", prior={"name": "gaussian", "scale": 0.5}).map().lam == 4


def test_diagnostics_are_words_with_numbers():
    fit = model_of("bernoulli").sample(seed=1)
    diagnostics, frame = fit.diagnostics, fit.to_frame()
    assert f"{diagnostics.r_hat:.3f}" in diagnostics
    assert (diagnostics.r_hat, diagnostics.ess_bulk) == (frame["r_hat"].max(), frame["ess"].min())
    assert diagnostics.passed


def test_changing_what_a_fit_returns_leaves_the_fit_alone():
    model = model_of("gaussian", prior="gauss-gamma")
    point, posterior = model.mle(), model.sample(seed=1)
    before = repr(point), repr(posterior), posterior.closed_form["mean"].tolist()
    for fit in (point, posterior):
        coef, frame = fit.coef, fit.to_frame()
        fit._vector[:] = fit._spread[:] = coef.iloc[:] = frame.iloc[:] = 0
        coef.index.name = "changed"
        assert fit.coef.index.name == "term"
    form = posterior.closed_form
    posterior.idata.posterior["coef"].values[:] = form["mean"].iloc[:] = 0
    assert (repr(point), repr(posterior), posterior.closed_form["mean"].tolist()) == before


def test_notes_are_wrapped_and_said_once():
    long = "some-long-name " * 20
    lines = repr(Report(long, pd.DataFrame({"a": [1.0]}), (long, "Once.", "Once."))).splitlines()
    assert max(map(len, lines)) <= 100
    assert lines.count("Once.") == 1
    assert "".join(lines).count("some-long-name") == 40


def test_a_generative_fit_does_not_blame_saving_for_its_lack_of_rows():
    compared = bl.NaiveBayes("vote ~ age", bl.datasets.load("anes96")).compare(find_map=False)
    for check in (compared.posterior.loo, compared.posterior.sensitivity, compared.learning_curve):
        with pytest.raises(bl.SpecError, match=r"only sufficient statistics\. Use score"):
            check()


def test_a_misspelt_keyword_gets_the_right_one():
    with pytest.raises(bl.SpecError, match="Did you mean 'level'"):
        model_of("gaussian").mle().summary(levle=0.9)


def test_a_printed_tuning_fits_the_terminal():
    fit = model_of("gaussian", prior={"name": "gaussian", "lam": "cv"}).map()
    lines = repr(fit.tuning).splitlines()
    assert len(lines) > 1
    assert max(map(len, lines)) <= 100
    assert "effective penalty is" in repr(fit)
