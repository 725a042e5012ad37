"""Adam with a step count per splat."""

import torch

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-15


def adam(value, gradient, m, v, step, rate):
    """The new (value, m, v), each (N, ...). `step` (N,) already counts this step."""
    value, gradient, m, v = (tensor.double() for tensor in (value, gradient, m, v))
    step = torch.as_tensor(step).double().reshape(-1, *[1] * (value.dim() - 1))
    m = BETA1 * m + (1 - BETA1) * gradient
    v = BETA2 * v + (1 - BETA2) * gradient**2
    return value - rate * (m / (1 - BETA1**step)) / ((v / (1 - BETA2**step)).sqrt() + EPSILON), m, v
