"""What a family predicts of a new row, which decides what `predict` and the effects report."""

from enum import Enum, auto


class Predicts(Enum):
    """The quantity in the "mean" column of a prediction."""

    LOCATION = auto()  # The predictor itself, in the response's units: y = eta + noise.
    MEAN = auto()  # A positive mean that depends on the predictor alone.
    SCALED_MEAN = auto()  # A positive mean, exp(eta) times a function of the extras.
    GENERAL_MEAN = auto()  # A mean within `support`, monotone in eta, that the extras also move.
    SHARE = auto()  # A mean in (0, 1).
    EVENT = auto()  # The probability of the second of two classes.
    EXPECTED_CLASS = auto()  # The mean of ordered classes.
    LIKELIEST_CLASS = auto()  # The largest of the probabilities softmax(eta).
    SCORE = auto()  # A predictor whose sign picks one of two classes.
    MARGIN = auto()  # The best class's predictor less the runner-up's.
    LIFETIME = auto()  # The expected time to the event.
    RELATIVE_HAZARD = auto()  # exp(eta), against a baseline hazard that has no parameters.
