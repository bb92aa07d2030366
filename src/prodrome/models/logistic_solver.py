"""Many ridge logistic regressions on one design matrix, solved with shared matrix products."""

import numpy as np
from scipy import linalg

_TOLERANCE = 1e-8
"""On the preconditioned squared gradient norm, which is about twice the excess loss."""
_MAX_ITERATIONS = 1000


def solve_logistic_batch(
    design: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    """Coefficients (fit, column, class) that minimise each fit's penalised softmax loss.

    `design` is (row, column), with nearly orthogonal columns. `weights` is (fit, row), `ridge` is
    (fit, column), and `offsets` is (fit, class) and is added to the logits.

    The method is Polak-Ribière conjugate gradients with a diagonal preconditioner. Each fit has
    its own step length and leaves the batch when it converges, which one L-BFGS search over the
    summed losses does not allow.
    """
    class_count = offsets.shape[1]
    # Penalised coefficients sum to zero over classes, so class_count - 1 contrasts suffice.
    contrasts = linalg.helmert(class_count)
    one_hot = np.eye(class_count)[:, None, targets]
    curvature = weights @ design**2 / class_count + ridge
    solution = np.zeros((class_count - 1, *ridge.shape))
    logits = np.repeat(offsets.T[..., None], len(design), axis=2)
    direction, previous_gradient = np.zeros((2, *solution.shape))
    active, previous_norm = np.arange(len(ridge)), np.ones(len(ridge))

    for _ in range(_MAX_ITERATIONS):
        probabilities = np.exp(logits - logits.max(axis=0))
        probabilities /= probabilities.sum(axis=0)
        residuals = _apply_class_matrix(contrasts, probabilities - one_hot) * weights
        gradient = residuals @ design + ridge * solution[:, active]
        scaled_gradient = gradient / curvature
        norm = _compute_inner_products(gradient, scaled_gradient)
        momentum = (
            norm - _compute_inner_products(previous_gradient, scaled_gradient)
        ) / previous_norm
        direction = np.maximum(momentum, 0)[:, None] * direction - scaled_gradient
        if not (pending := norm > _TOLERANCE).all():
            if not pending.any():
                break
            active, norm, weights, ridge, curvature = (
                array[pending] for array in (active, norm, weights, ridge, curvature)
            )
            logits, probabilities, gradient, direction = (
                array[:, pending] for array in (logits, probabilities, gradient, direction)
            )
        change = _apply_class_matrix(contrasts.T, direction @ design.T)
        deviation = change - (probabilities * change).sum(axis=0)
        second_derivative = _compute_inner_products(weights * probabilities, deviation**2)
        second_derivative += _compute_inner_products(ridge * direction, direction)
        newton_step = -_compute_inner_products(gradient, direction) / second_derivative
        # The loss's curvature grows by at most exp(step × logit_range), so this step never
        # increases the loss. It tends to Newton's step near the minimum.
        logit_range = np.ptp(change, axis=0).max(axis=1) + 1e-12
        step = np.sign(newton_step) * np.log1p(logit_range * abs(newton_step)) / logit_range
        solution[:, active] += step[:, None] * direction
        logits += step[:, None] * change
        previous_gradient, previous_norm = gradient, norm
    return np.tensordot(solution, contrasts, (0, 0))


def _apply_class_matrix(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Apply `matrix` along the first axis of `values`, shape (class, fit, row)."""
    return (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def _compute_inner_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("cfi,cfi->f", first, second)
