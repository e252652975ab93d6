import torch

from evenhand.functional import ridge_weights


def test_lambda_is_the_one_with_the_least_generalised_cross_validation_error():
    inputs = torch.randn(30, 20, dtype=torch.float64)
    wanted = inputs[:, :2] + torch.randn(30, 2, dtype=torch.float64)
    gram = inputs.T @ inputs

    def solve(lam):
        return torch.linalg.solve(gram + lam * torch.eye(20), inputs.T)

    def error(lam):
        hat = inputs @ solve(lam)
        return (wanted - hat @ wanted).square().sum() / (30 - hat.trace()) ** 2

    best = min(gram.trace() / 20 * torch.logspace(-3, 2, 21), key=error)
    found = ridge_weights(gram, inputs.T @ wanted, 30, wanted.square().sum().item())
    torch.testing.assert_close(found, solve(best) @ wanted)
