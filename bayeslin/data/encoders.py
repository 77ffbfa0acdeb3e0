"""Rebuilds an encoder from its saved state, which is not trusted."""

from collections.abc import Callable, Mapping
from typing import Any

from bayeslin.data.formula.encoder import FormulaEncoder
from bayeslin.data.formula.variables import VariableEncoder
from bayeslin.data.frames.matrix import MatrixEncoder
from bayeslin.data.frames.table import Encoder
from bayeslin.data.submodels import JointEncoder
from bayeslin.errors import BayeslinError, SpecError

_READERS: dict[str, Callable[[Mapping[str, Any]], Encoder]] = {
    "formula": FormulaEncoder.from_dict,
    "joint": JointEncoder.from_dict,
    "matrix": MatrixEncoder.from_dict,
    "variables": VariableEncoder.from_dict,
}


def from_dict(state: Mapping[str, Any]) -> Encoder:
    """Rebuild the encoder whose `to_dict` gave `state`. No code in the state is ever run.

    Raises
    ------
    SpecError
        If the state is damaged, or its formula does not pass the allowlist.
    """
    try:
        return _READERS[state["kind"]](state)
    except BayeslinError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise SpecError(f"The saved encoder is damaged ({error!r}). Fit the model again.") from None
