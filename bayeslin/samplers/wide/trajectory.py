"""Trajectories that run in as many dimensions as there are rows.

A normal's own motion is a rotation, which is exact at any step size, so only the rest of the
density gives kicks (Shahbaba, Lan, Johnson and Neal, 2014). The kicks depend on x alone. So only x
is followed, beside the sum of the kicks, from which w is recovered at the end.

Kicks are in single precision. The energy that accepts or rejects a trajectory is in double.
"""

from collections.abc import Callable

import numpy as np

from bayeslin._utils.arrays import Array
from bayeslin.samplers.wide.reference import Reference


def follow(
    reference: Reference,
    force: Callable[[Array], Array],
    start: tuple[Array, Array],
    start_in_x: Array,
    step: Array,
    n_steps: int,
) -> tuple[Array, Array]:
    """Return where trajectories end. Both ends are w less the reference's mean, and its velocity.

    `start_in_x` holds the start's products with A.
    `force` is the gradient in x of the log of the posterior's density over the reference's.
    """
    position, velocity = start
    # Each holds x less its mean, and then the kicks so far, which turn as x does.
    here, speed = (np.stack([x, 0 * x], dtype=np.float32) for x in start_in_x)
    # Shears by tan(step / 2), sin(step) and tan(step / 2) again make a rotation by step.
    kick, shear, drift, mean = (
        np.broadcast_to(each, here.shape[1:]).astype(np.float32, order="C")
        for each in (step, 2 * np.tan(step / 2), np.sin(step), reference.mean_in_x)
    )
    for taken in range(n_steps + 1):
        if taken:
            here += drift * speed
        half = taken in (0, n_steps)
        push = np.multiply(force(mean + here[0]), kick / 2 if half else kick, dtype=np.float32)
        speed -= (shear / 2 if half else shear) * here
        speed[0] += reference.move_in_x(push)
        speed[1] += push
    cos, sin = np.cos(n_steps * step), np.sin(n_steps * step)
    return (
        cos * position + sin * velocity + reference.move_in_w(here[1]),
        cos * velocity - sin * position + reference.move_in_w(speed[1]),
    )
