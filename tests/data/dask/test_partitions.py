"""Partitioned data on Dask's local scheduler gives what the same data gives in memory."""

import pickle
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import families
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bayeslin as bl
from bayeslin.data.dask.partitioned import Partitions
from bayeslin.likelihoods import Likelihood

KINKED = {"laplace", "hinge", "multiclass-hinge"}
SMOOTH = [
    name
    for name, family in families.FAMILIES.items()
    if family["name"] not in KINKED and Likelihood.parse(family).independent_rows
]
PRIORS = [
    "uniform",
    "gaussian",
    {"name": "gaussian", "lam": 3, "standardize": True},
    {"name": "laplace", "lam": 25},
    {"name": "elastic-net", "l1": 25, "l2": 2},
]


def split(frame, *edges):
    """Return a Dask frame cut at these rows. A repeated edge makes an empty partition."""
    edges = [0, *(edges or (len(frame) // 3, len(frame) // 3)), len(frame)]
    return joined(*(frame[span] for span in map(slice, edges[:-1], edges[1:])))


def joined(*parts):
    return dd.from_map(pd.DataFrame.copy, parts, meta=parts[0][:0], enforce_metadata=False)


def assert_same_fit(partitioned, in_memory):
    assert list(partitioned.coef.index) == list(in_memory.coef.index)
    assert_allclose(partitioned.coef, in_memory.coef, rtol=1e-8, atol=1e-8)
    assert partitioned.objective == pytest.approx(in_memory.objective, rel=1e-10)
    for name, value in in_memory.extras.items():
        assert_allclose(partitioned.extras[name], value, rtol=1e-8, atol=1e-8)


@pytest.fixture
def passes():
    """Return a function that counts the passes over more than one partition so far."""
    with mock.patch.object(
        Partitions, "reduce", autospec=True, side_effect=Partitions.reduce
    ) as spy:
        yield lambda: sum(len(call.args[0]) > 1 for call in spy.call_args_list)


@pytest.fixture
def shop():
    rng, rows = np.random.default_rng(0), 300
    x, z = rng.normal(1e4, 2, rows), rng.uniform(1, 5, rows)
    return pd.DataFrame(
        {
            "y": x - z + rng.normal(size=rows),
            "x": x,
            "z": z,
            "g": [*rng.choice(["m", "n"], rows - 3), "a", "a", "a"],
            "k": np.arange(rows) // 110,
            "w": rng.integers(0, 4, rows),
            "label": [*rng.choice(["no", "yes"], rows - 20), *["maybe"] * 20],
        }
    )


@pytest.mark.parametrize("family", SMOOTH)
def test_every_smooth_family_has_the_same_mle_and_map(family):
    data = families.simulate(family, rows=400)[0]
    ours, theirs = families.model_of(family, split(data)), families.model_of(family, data)
    assert_same_fit(ours.map(), theirs.map())
    mle, expected = ours.mle(), theirs.mle()
    assert_same_fit(mle, expected)
    assert_allclose(mle.se, expected.se, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        *((family, prior) for family in ("gaussian", "bernoulli") for prior in PRIORS),
        ("gaussian", "gauss-gamma"),
    ],
    ids=str,
)
def test_every_prior_has_the_same_map(family, prior):
    data = families.simulate(family, columns=3)[0]
    assert_same_fit(*(families.model_of(family, d, prior=prior).map() for d in (split(data), data)))


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ g * z + C(k)", {}),
        ("y ~ . - label - k", {"weights": "w"}),
        ("y ~ scale(x) + center(z) + scale(log(z), center=1, ddof=0)", {"weights": "w"}),
        ("scale(y) ~ scale(center(z) ** 2) + g", {"offset": "center(w)"}),
        ("y ~ poly(scale(z), 2, raw=True) + rbf(x, centers=[9999, 10001])", {}),
        ("y ~ bs(z, knots=[2, 3], lower_bound=1, upper_bound=5)", {}),
        ("y ~ 0 + z + where(k > 1, 'late', 'early')", {}),
        ("y ~ z", {"prior_on": {"Intercept": {"name": "gaussian", "scale": 1e4}}}),
        ("label ~ z", {"likelihood": "softmax", "weights": "balanced"}),
        ("I(k > 1) ~ z", {"likelihood": "bernoulli", "weights": "balanced"}),
        ("k ~ z", {"likelihood": "ordinal"}),
    ],
    ids=str,
)
def test_the_formula_learns_from_all_partitions(shop, formula, settings):
    ours, theirs = (bl.Model(formula, d, **settings).map() for d in (split(shop, 0, 90, 200), shop))
    assert_same_fit(ours, theirs)


def test_a_level_in_one_row_of_many_is_found():
    rows = np.arange(30_000)
    data = pd.DataFrame({"y": np.sin(rows), "g": np.where(rows == 28_765, "rare", "usual")})
    fit = bl.Model("y ~ g", dd.from_pandas(data, npartitions=10)).mle()
    assert fit.coef["Intercept"] == pytest.approx(np.sin(28_765))


def test_levels_and_classes_are_gathered_from_every_partition_that_adds_one(shop, passes):
    shop.loc[150:160, ["g", "label"]] = "b", "never"
    models = (
        bl.Model("label ~ g", d, likelihood="softmax") for d in (split(shop, 50, 99, 200), shop)
    )
    ours = next(models)
    assert passes() == 2
    assert_same_fit(ours.map(), next(models).map())


def test_categories_that_differ_by_partition_are_united_and_sorted(shop):
    parts = [part.astype({"g": "category"}) for part in (shop[:100], shop[100:])]
    fit = bl.Model("y ~ g", joined(*parts)).mle()
    assert_same_fit(fit, bl.Model("y ~ g", shop).mle())


def test_incomplete_rows_are_dropped_and_counted_before_anything_is_learned(shop):
    shop.loc[:49, ["y", "z", "g"]] = None
    shop.loc[shop["g"] == "a", "z"] = np.nan
    ours, theirs = (
        bl.Model("y ~ scale(z) + g", data, missing="drop") for data in (split(shop, 50, 200), shop)
    )
    assert_same_fit(ours.mle(), theirs.mle())
    assert ours._info.dropped == 53


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_arrays_are_cut_like_the_matrix(storage):
    data = families.simulate("poisson")[0]
    X, y, w = data[["x0", "x1"]].to_numpy(), data["y"].to_numpy(), data["trials"].to_numpy()
    blocks = da.from_array(X, ((90, 0, 110), 2 if storage is sparse.csr_array else 1))
    blocks = blocks.map_blocks(storage, meta=X[:0])
    settings = {"likelihood": "poisson", "weights": w, "offset": 0.5}
    fit = bl.Model.from_arrays(blocks, da.from_array(y, 70), **settings).mle()
    assert_same_fit(fit, bl.Model.from_arrays(X, y, **settings).mle())


def test_a_dask_frame_and_series_serve_as_arrays(shop):
    ours, theirs = (
        bl.Model.from_arrays(data[["x", "z"]], data["label"], likelihood="softmax").mle()
        for data in (split(shop), shop)
    )
    assert_same_fit(ours, theirs)


def test_the_conjugate_posterior_is_the_same_and_takes_few_passes(shop, passes):
    ours, theirs = (
        bl.Model("y ~ z", data, prior="gauss-gamma").sample(seed=1) for data in (split(shop), shop)
    )
    assert_allclose(ours.coef, theirs.coef, rtol=1e-8)
    assert_allclose(ours.sd, theirs.sd, rtol=1e-8)
    assert ours.log_evidence == pytest.approx(theirs.log_evidence, rel=1e-10)
    assert passes() <= 4


@pytest.mark.parametrize(("formula", "count"), [("z", 1), ("scale(z)", 2), ("g", 2)])
def test_binding_takes_one_pass_unless_it_must_learn_more(shop, passes, formula, count):
    bl.Model(f"w ~ {formula}", split(shop), likelihood="poisson")
    assert passes() == count


@pytest.fixture(scope="module")
def many():
    rng, rows = np.random.default_rng(1), 600_000
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    eta = data @ [1, -0.5, 0] - 1
    data["y"], data["t"] = rng.logistic(size=rows) < eta, eta + rng.normal(size=rows)
    return data


@pytest.mark.parametrize(
    ("formula", "settings", "count"),
    [
        ("t ~ a + b", {}, 2),
        ("y ~ a + b + c", {"likelihood": "bernoulli"}, 4),
        ("y ~ a + b + c", {"likelihood": "bernoulli", "prior": {"name": "laplace", "lam": 3e3}}, 4),
    ],
    ids=str,
)
def test_an_estimate_from_many_rows_takes_few_passes(many, passes, formula, settings, count):
    assert_same_fit(*(bl.Model(formula, d, **settings).map() for d in (split(many), many)))
    assert passes() == count


@pytest.mark.parametrize("family", SMOOTH)
def test_every_smooth_family_has_the_same_mle_from_a_sample_of_many_rows(family):
    data = families.simulate(family, rows=20_000)[0]
    parts = dd.from_pandas(data, npartitions=2)
    with mock.patch("bayeslin.data.design.reservoir._MOST_ROWS", 4096):
        assert_same_fit(*(families.model_of(family, d).mle() for d in (parts, data)))


def test_many_sparse_rows_start_from_a_sample_too(many, passes):
    X, y = np.maximum(many[["a", "b"]].to_numpy() - 1, 0), many["y"].to_numpy()
    blocks = da.from_array(X, (200_000, 2)).map_blocks(sparse.csr_array, meta=X[:0])
    assert_same_fit(
        *(bl.Model.from_arrays(x, y, likelihood="bernoulli").mle() for x in (blocks, X))
    )
    assert passes() <= 5


@pytest.mark.parametrize("sampled", [0, 3])
def test_a_level_that_is_absent_or_separated_in_the_sample_costs_few_passes(many, passes, sampled):
    numbered = split(many.assign(row=np.arange(len(many))))
    drawn = bl.Model("row ~ 1", numbered)._bound.prepared.rows.drawn.y["y"].astype(int)
    failures = drawn[~many["y"].to_numpy()[drawn]]
    rare = [*failures[:sampled], *np.setdiff1d(many.index, drawn)[:20]]
    data, before = many.assign(rare=many.index.isin(rare) * 1.0), passes()
    fits = (bl.Model("y ~ a + rare", d, likelihood="bernoulli").mle() for d in (split(data), data))
    assert_same_fit(*fits)
    assert passes() - before <= 6


def test_cross_validation_by_refitting_is_refused_with_a_way_out(shop):
    model = bl.Model("w ~ z", split(shop), likelihood="poisson")
    with pytest.raises(bl.SpecError, match="hundreds of times.*on a sample"):
        model.replace(prior={"name": "gaussian", "lam": "cv"}).map()


def test_only_the_columns_used_are_read(shop, tmp_path):
    shop.to_parquet(tmp_path / "0.parquet")
    source = dd.read_parquet(tmp_path)
    rows = bl.Model("y ~ log(z)", source, weights="w")._bound.prepared.rows
    read = rows.partitions.reduce(lambda _, pieces: set(pieces["data"]), set.union)
    assert read == {"y", "z", "w"}


def test_the_sample_is_small_repeatable_and_even_across_unequal_partitions():
    data = pd.DataFrame({"y": np.arange(400_000.0)})
    first, second = (
        bl.Model("y ~ 1", split(data, 10, 40_000, 100_000))._bound.prepared.rows for _ in range(2)
    )
    drawn = first.sample(10**9).y["y"]
    assert 30_000 < len(drawn) < 140_000
    assert_allclose(np.histogram(drawn, 10)[0], len(drawn) / 10, rtol=0.05)
    assert np.array_equal(first.sample(100).y["y"], second.sample(100).y["y"])


def test_each_block_has_its_own_place_on_every_pass_and_after_a_map():
    data = pd.DataFrame({"y": np.arange(3000.0)})
    rows = bl.Model("y ~ 1", split(data, 500, 500, 2500))._bound.prepared.rows
    for same in (rows, rows, rows.map(lambda block: block.take(slice(None)))):
        firsts = same.fold(lambda block: [(block.place, block.y["y"][0])], batch=128)
        assert firsts == [((0,), 0), ((2, 0), 500), ((2, 1), 1500), ((3,), 2500)]


def test_a_missing_mle_is_detected_and_one_far_row_restores_it():
    data = pd.DataFrame({"x": np.linspace(-1, 1, 200)}).assign(y=lambda d: d["x"] > 0)
    with pytest.raises(bl.NoEstimateError, match="separated"):
        bl.Model("y ~ x", split(data), likelihood="bernoulli").mle()
    with pytest.raises(bl.NoEstimateError, match="2 \\* x"):
        bl.Model("y ~ x + I(2 * x)", split(data)).mle()
    data.loc[199, "y"] = False
    fits = (bl.Model("y ~ x", d, likelihood="bernoulli").mle() for d in (split(data), data))
    assert_same_fit(*fits)


@pytest.mark.parametrize("family", ["cox", "laplace", "hinge"])
def test_what_cannot_be_split_is_refused(family):
    with pytest.raises(bl.SpecError, match="Dask partitions"):
        families.model_of(family, split(families.simulate(family)[0])).map()


@pytest.mark.parametrize(
    ("formula", "settings", "error", "cause"),
    [
        ("y ~ poly(z, 2)", {}, bl.SpecError, "raw=True"),
        ("y ~ bs(z, df=5)", {}, bl.SpecError, "knots="),
        ("y ~ kernel(z)", {}, bl.SpecError, "all the rows"),
        ("y ~ zz", {}, bl.DataError, "Did you mean 'z'"),
        ("y ~ z", {"weights": np.ones(300)}, bl.SpecError, "assign"),
        ("y ~ z", {"weights": "I(0 * w)"}, bl.DataError, "no partition"),
        ("y ~ log(2 - k)", {}, bl.DataError, "infinite.*partition 2"),
        ("y ~ scale(0 * z)", {}, bl.DataError, "constant"),
        ("label ~ z", {"likelihood": "bernoulli"}, bl.DataError, "two classes"),
    ],
)
def test_mistakes_are_named(shop, formula, settings, error, cause):
    with pytest.raises(error, match=cause):
        bl.Model(formula, split(shop), **settings)


def test_compare_leaves_out_find_map_and_says_why(shop):
    model = bl.Model("y ~ z", split(shop), prior="gauss-gamma")
    assert "Dask partitions" in str(model.compare(seed=1))
    with pytest.raises(bl.SpecError, match="Dask partitions"):
        model.to_pymc()


def test_a_fit_pickles_prints_and_saves(shop, tmp_path):
    shop.to_parquet(tmp_path / "shop.parquet")
    fit = bl.Model("y ~ z + g", dd.read_parquet(tmp_path)).mle()
    fit = pickle.loads(pickle.dumps(fit))
    assert "g: n" in str(fit)
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bl.load(tmp_path / "fit.nc").coef, fit.coef)


def test_prediction_is_lazy(shop):
    fit = bl.Model("y ~ z + g", split(shop)).mle()
    predicted = fit.predict(split(shop))
    assert isinstance(predicted, dd.DataFrame)
    pd.testing.assert_frame_equal(predicted.compute(), fit.predict(shop))


@pytest.mark.parametrize("family", families.FAMILIES)
def test_every_family_predicts_and_scores_partitions(family):
    data = families.simulate(family)[0].assign(unused=0)
    fit = families.model_of(family, data).map()
    if fit._info.classes:
        assert list(fit.classify(split(data)).compute()) == list(fit.classify(data))
    else:
        assert_allclose(fit.predict(split(data)).compute(), fit.predict(data))
    if family.startswith("cox"):
        with pytest.raises(bl.SpecError, match="ties rows together"):
            fit.score(split(data))
    else:
        assert fit.score(split(data)) == pytest.approx(fit.score(data), rel=1e-12)


def test_prediction_reads_only_the_columns_used(shop, tmp_path):
    shop.to_parquet(tmp_path / "0.parquet")
    fit = bl.Model("w ~ z", shop, likelihood="poisson", offset="log(x)", weights="k").mle()
    predicted = fit.predict(dd.read_parquet(tmp_path).drop(columns="k"))
    (read,) = (step for step in predicted.simplify().expr.walk() if not step.dependencies())
    assert set(read.columns) == {"w", "z", "x"}
    pd.testing.assert_frame_equal(predicted.compute(), fit.predict(shop))


def test_new_arrays_keep_their_row_numbers_and_take_roles_cut_like_them(shop):
    X, y, offset = shop[["z", "k"]], shop["w"], shop["z"] / 10
    fit = bl.Model.from_arrays(X.to_numpy(), y, likelihood="poisson", offset=offset).mle()
    expected = fit.predict(X.to_numpy(), offset=offset.to_numpy())
    blocks = da.from_array(X.to_numpy(), (70, 1))
    for given in (offset.to_numpy(), da.from_array(offset.to_numpy(), 110)):
        pd.testing.assert_frame_equal(fit.predict(blocks, offset=given).compute(), expected)
    assert fit.score(blocks, y, offset=offset) == pytest.approx(
        fit.score(X.values, y, offset=offset)
    )


def test_a_new_frame_takes_a_series_for_a_role(shop):
    fit, parts = bl.Model("y ~ z", shop, offset=shop["x"]).mle(), split(shop)
    predicted = fit.predict(parts, offset=parts["x"]).compute()
    pd.testing.assert_frame_equal(predicted, fit.predict(shop, offset=shop["x"]))
    with pytest.raises(bl.DataError, match="offset must be a Dask collection"):
        fit.predict(parts, offset=shop["x"])
    with pytest.raises(bl.DataError, match="compute.*'offset'"):
        bl.Model("y ~ z", shop, offset=parts["x"])


def test_files_that_change_under_a_model_are_noticed(shop, tmp_path):
    shop.to_parquet(tmp_path / "0.parquet")
    model = bl.Model("w ~ z", dd.read_parquet(tmp_path), likelihood="poisson")
    shop[:200].to_parquet(tmp_path / "0.parquet")
    with pytest.raises(bl.DataError, match="no longer hold the 300 rows"):
        model.mle()
