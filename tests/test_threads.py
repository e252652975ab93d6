import pytest
import torch
from small import Pixels, stills

from evenhand import register
from evenhand.machine.threads import usable_cpus


@pytest.mark.parametrize(("value", "expected"), [("6", 6), ("2,1", 2)])
def test_the_users_number_is_taken(monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert usable_cpus() == expected


def test_learning_keeps_to_the_cpus_that_it_may_use_and_restores_the_setting(create, monkeypatch):
    @register
    class Watching(Pixels):
        kind = "watching"

        def forward(self, images):
            seen.append(torch.get_num_threads())
            torch.set_num_threads(1)  # The rest is too small to gain from more.
            return super().forward(images)

    model, seen = create(method="simplecil", settings={"recipe.backbone": "watching"}), []
    monkeypatch.delenv("OMP_NUM_THREADS")
    torch.set_num_threads(usable_cpus() + 1)
    try:
        model.learn(stills([0, 1], 0))
        assert (seen[0], torch.get_num_threads()) == (usable_cpus(), usable_cpus() + 1)
    finally:
        torch.set_num_threads(1)
