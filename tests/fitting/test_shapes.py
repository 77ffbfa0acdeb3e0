"""The drawn losses and links are their textbook formulas."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import special

import bayeslin as bl


def curves(plot, *given):
    ax = plot(*given, ax=Figure().subplots())
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    return ax.lines[-1].get_xdata(), dict(
        zip(names, (at.get_ydata() for at in ax.lines[1:]), strict=True)
    )


def test_the_losses_of_a_residual():
    r, drawn = curves(bl.plot_losses)
    assert list(drawn) == ["gaussian", "laplace", "huber", "student, nu 1"]
    expected = [r**2 / 2, np.abs(r), special.huber(1.345, r), np.log1p(r**2)]
    np.testing.assert_allclose(list(drawn.values()), expected, atol=1e-12)


def test_a_high_quantile_charges_more_for_a_response_above_the_line():
    r, drawn = curves(bl.plot_losses, {"name": "laplace", "quantile": 0.8})
    (loss,) = drawn.values()
    assert r[-1] == -r[0] > 0
    assert loss[-1] / loss[0] == pytest.approx(4)


def test_the_losses_of_a_classifier():
    z, drawn = curves(bl.plot_losses, ["bernoulli", "hinge"])
    expected = [np.logaddexp(0, -z), np.maximum(0, 1 - z), z <= 0]
    np.testing.assert_allclose(list(drawn.values()), expected, atol=1e-12)


def test_the_links():
    z, drawn = curves(bl.plot_links)
    expected = [
        special.expit(z),
        special.ndtr(z),
        1 - np.exp(-np.exp(z)),
        np.arctan(z) / np.pi + 0.5,
    ]
    np.testing.assert_allclose(list(drawn.values()), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("plot", "given", "words"),
    [
        (bl.plot_losses, ["gaussian", "hinge"], "one kind"),
        (bl.plot_losses, ["poisson"], "one kind"),
        (bl.plot_losses, [{"name": "student", "nu": "estimate"}], "a number"),
        (bl.plot_losses, [{"name": "gaussian", "censor_below": 0}], "limits"),
        (bl.plot_losses, [], "empty"),
        (bl.plot_links, ["logti"], "logit"),
    ],
)
def test_what_cannot_be_drawn_is_refused(plot, given, words):
    with pytest.raises(bl.SpecError, match=words):
        plot(given)
