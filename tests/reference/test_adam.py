import torch

from tests.reference import adam


def test_each_splat_follows_torch_on_the_steps_that_see_it():
    generator = torch.Generator().manual_seed(0)
    value = torch.randn(4, 2, 3, generator=generator, dtype=torch.float64)
    m, v, step = torch.zeros_like(value), torch.zeros_like(value), torch.zeros(4, dtype=torch.int32)
    parameters = [row.clone() for row in value]
    optimiser = torch.optim.Adam(parameters, lr=0.01, eps=1e-15)
    for _ in range(20):
        gradient = 1e-14 * torch.randn(value.shape, generator=generator, dtype=torch.float64)  # so ε matters
        seen = torch.rand(4, generator=generator) < 0.6
        step += seen
        value[seen], m[seen], v[seen] = adam(value[seen], gradient[seen], m[seen], v[seen], step[seen], 0.01)
        for parameter, row, stepped in zip(parameters, gradient, seen, strict=True):
            parameter.grad = row if stepped else None
        optimiser.step()
    torch.testing.assert_close(value, torch.stack(parameters))
