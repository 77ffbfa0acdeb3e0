"""Every limit on the size of a request. Past one, bayeslin refuses before it allocates."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from bayeslin.errors import BayeslinError

# Each lies far beyond any model that can be estimated, and short of where parsing or expanding a
# mistaken request would hang or exhaust the stack.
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
MAX_KERNEL_RANK = 5_000  # columns of one kernel()
MAX_CLASSES = 1_000  # of a classifier's response
MAX_GROUP_COLUMNS = 30  # columns whose effects vary between one factor's levels

# Asking the system costs more than a small fit does, and so little memory is always there.
_TRIVIAL_BYTES = 2**24

# Linux limits a container or a batch job through control groups, which psutil does not see.
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the files of the limit and the use, and the
# entries of memory.stat that count cached files.
_GROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def available_memory() -> int:
    """Return the bytes that this process can still allocate without swapping.

    Returns
    -------
    int
        The least of what the machine, the process's own cap and its container have left.

    Examples
    --------
    >>> from bayeslin import limits
    >>> limits.available_memory() > 0
    True
    """
    free: int = psutil.virtual_memory().available
    if psutil.LINUX:  # It is the one common system that enforces either cap.
        process = psutil.Process()
        cap, _ = process.rlimit(psutil.RLIMIT_AS)
        if cap != psutil.RLIM_INFINITY:
            free = min(free, cap - process.memory_info().vms)
        free = min([free, *_left_in_control_groups()])
    return max(free, 0)


def _left_in_control_groups() -> Iterator[int]:
    """Yield what is left under the limit of this process's group, and of each group above it."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controller, own in (line.split(":", 2) for line in lines):
        if controller not in _GROUP_FILES:
            continue
        limit, used, cached = _GROUP_FILES[controller]
        for group in (Path(own.lstrip("/")), *Path(own.lstrip("/")).parents):
            folder = _GROUPS / controller / group
            # A container sees only some of these folders, and a group with no limit says "max".
            with suppress(OSError, ValueError):
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield left + sum(int(stats.get(name, 0)) for name in cached)  # Caches give way.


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

    Examples
    --------
    >>> from bayeslin import limits
    >>> limits.require_memory(1e18, "The covariance", "Use fewer columns.")
    Traceback (most recent call last):
    bayeslin.errors.BayeslinError: The covariance would need 1,000,000,000.00 GB of memory, ...
    """
    if n_bytes > _TRIVIAL_BYTES and n_bytes > (free := available_memory()):
        raise BayeslinError(
            f"{what} would need {n_bytes / 1e9:,.2f} GB of memory, "
            f"and {free / 1e9:,.2f} GB is available. {way_out}"
        )
