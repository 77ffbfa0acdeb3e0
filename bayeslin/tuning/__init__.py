"""Regularisation paths, the choice of `lam` from the data, and its meaning in other tools."""

from bayeslin.tuning.path import Path
from bayeslin.tuning.peers import PeerSettings, penalty_as
from bayeslin.tuning.record import Tuning

__all__ = ["Path", "PeerSettings", "Tuning", "penalty_as"]
