"""Classifiers that are fitted by counting and averaging, and whose posteriors are exact.

Each is a product of independent `parts`. A part says how some features depend on the class, and
hands its sufficient statistics to one of the two `conjugates`, which do all the estimating.
"""

from bayeslin.generative.classifiers import LDA, Counting, NaiveBayes
from bayeslin.generative.priors import Beta, Dirichlet, NormalInverseWishart

__all__ = ["LDA", "Beta", "Counting", "Dirichlet", "NaiveBayes", "NormalInverseWishart"]
