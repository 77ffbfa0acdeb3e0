"""Every limit on the size of a request. Past one, bayeslin refuses before it allocates."""

import psutil

from bayeslin.errors import BayeslinError

MAX_FORMULA_LENGTH = 500_000  # characters
MAX_EXPRESSION_LENGTH = 20_000  # characters of one factor, such as I(...)
MAX_NESTING = 30  # brackets within brackets
MAX_EXPRESSION_DEPTH = 150  # operations that each feed the next, as in I(a + b + ...)
MAX_TERMS = 200_000  # terms formed while `.`, `*`, `:` and `**` are multiplied out
MAX_INTERACTION_ORDER = 12  # factors in one term
MAX_COLUMNS = 2_000_000  # columns that a formula expands to
MAX_MATRIX_COLUMNS = 20_000_000  # columns of a matrix that is given as one
MAX_DEGREE = 30  # of a polynomial, a spline or a polynomial kernel
MAX_BASIS_COLUMNS = 1_000  # of one spline or rbf(), or levels under a dense contrast
MAX_KERNEL_RANK = 5_000
MAX_CLASSES = 1_000

# Asking the system costs more than a small fit does, and so little memory is always there.
_TRIVIAL_BYTES = 2**24


def available_memory() -> int:
    """Return the bytes that this process can still allocate without swapping."""
    free: int = psutil.virtual_memory().available
    if psutil.LINUX:  # the one common system that enforces a cap on the address space
        process = psutil.Process()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            free = min(free, max(cap - process.memory_info().vms, 0))
    return free


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse a request that would not fit in memory.

    Parameters
    ----------
    n_bytes
        What the request is about to allocate.
    what
        The subject of the message, such as "The covariance of 50,000 coefficients".
    way_out
        A sentence that says what to do instead.

    Raises
    ------
    BayeslinError
        If fewer bytes are available.
    """
    if n_bytes > _TRIVIAL_BYTES and n_bytes > (free := available_memory()):
        raise BayeslinError(
            f"{what} would need {n_bytes / 1e9:,.2f} GB of memory, "
            f"and {free / 1e9:,.2f} GB is available. {way_out}"
        )
