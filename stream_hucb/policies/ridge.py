"""Ridge regression, one observation at a time.

A block of n dimensions is n + 1 padded rows of float64: A⁻¹, then the estimate A⁻¹b. Keeping these in place
of A and b makes an update cost n², and lets the prior's mean be any vector.
"""

import numpy as np

from stream_hucb.kernels.jit import Floats, Ints, inlined, kernel
from stream_hucb.kernels.vectors import add_scaled, dot, mix, padded

# Forgetting costs n³, so it waits until this share of a half-life has passed.
_FORGETTING_STEP = 1 / 16


def prior_block(dimensions: int, ridge: float) -> Floats:
    block = np.zeros((dimensions + 1, padded(dimensions)))
    block[:dimensions, :dimensions] = np.eye(dimensions) / ridge
    return block


@inlined
def variance(block: Floats, rows: Ints, vector: Floats, product: Floats) -> float:
    """xᵀA⁻¹x, leaving A⁻¹x in `product`. `rows` is 0, 1, …, n - 1."""
    mix(product, block, rows, vector)
    return max(float(dot(product, vector)), 0.0)


@inlined
def absorb(
    block: Floats, rows: Ints, vector: Floats, scale: float, surprise: float, product: Floats
) -> float:
    """Learn the regressor scale × vector, whose target is `surprise` above its prediction.

    Returns det A after over det A before. Fewer `rows` and a shorter `product` leave the rest as it is.
    """
    growth = 1 + scale * scale * variance(block, rows, vector, product)
    width = len(product)
    add_scaled(block[len(block) - 1, :width], product, scale * surprise / growth)
    # The same factor on both sides keeps A⁻¹ symmetric to the last bit.
    factor = scale / np.sqrt(growth)
    for column in range(width):
        product[column] *= factor
    for row in range(len(rows)):
        add_scaled(block[row, :width], product, -product[row])
    return growth


@inlined
def share_to_keep(elapsed_ms: float, half_life_ms: float) -> float:
    """1 until it is time to `forget`."""
    half_lives = elapsed_ms / half_life_ms
    return 1.0 if half_lives < _FORGETTING_STEP else float(max(np.exp2(-half_lives), 1e-12))


@kernel
def forget(block: Floats, ridge: float, keep: float, prior_mean: Floats, space: Floats) -> float:
    """A ← keep × A + (1 − keep) × λI, and b likewise: data fades, and the prior does not.

    With G = keep × I + (1 − keep) λA⁻¹, the new inverse is G⁻¹A⁻¹. Returns the change in log det A.
    """
    size, width = len(block) - 1, block.shape[1]
    estimate, log_growth = block[size], 0.0
    for row in range(size):
        estimate[row] = keep * estimate[row] + (1 - keep) * ridge * dot(block[row], prior_mean)
        for column in range(width):
            space[row, column] = (1 - keep) * ridge * block[row, column] + keep * (row == column)
    for pivot in range(size):
        log_growth += np.log(space[pivot, pivot])
        for row in range(size):
            if row != pivot and space[row, pivot] != 0:
                factor = -space[row, pivot] / space[pivot, pivot]
                add_scaled(space[row, :width], space[pivot], factor)
                add_scaled(block[row], block[pivot], factor)
                estimate[row] += factor * estimate[pivot]
    for row in range(size):
        estimate[row] /= space[row, row]
        for column in range(row + 1):
            block[row, column] = block[column, row] = block[row, column] / space[row, row]
    return log_growth
