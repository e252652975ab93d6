"""Heads in closed form, over features that the test supplies."""

import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from small import Features, examples, run_task

from evenhand.extend import MODEL, Network, State
from evenhand.parts.discriminant import Discriminant
from evenhand.parts.moments import Moments
from evenhand.parts.temperature import fit_temperature
from evenhand.strategy import Strategy


def fitted(spec, parts, **settings):
    strategy = Strategy.create({"spec": spec, **settings})
    width = parts[0].features.shape[1]
    state = State({MODEL: Network(Features(width), strategy.method.head(width, strategy.recipe))})
    for part in parts:
        run_task(strategy, state, part)
    return state


def test_holding_a_group_out_gives_what_solving_without_it_would():
    labels, groups = torch.arange(30) // 10, torch.tensor([0, 0, 0, 1, 2, 2, 3, 3, 3, 3]).repeat(3)
    groups += 4 * labels
    rows = examples(torch.randn(3, 8)[labels] + torch.randn(30, 8), labels)
    fit = Discriminant(Moments.of(rows.features, labels, 3), shrinkage=0.3)
    found, scaled = fit.held_out(rows, groups, torch.arange(1, 30)), rows.features * fit.scale
    for row in range(1, 30):
        rest = Moments.of(scaled[groups != groups[row]], labels[groups != groups[row]], 3)
        apart = scaled[row] - rest.means
        distances = (apart @ (rest.scatter + 0.3 * torch.eye(8)).inverse() * apart).sum(dim=1)
        assert found.distances[row - 1].tolist() == approx(distances.tolist(), rel=1e-3)


def test_merged_moments_are_those_of_all_the_images():
    features, labels = torch.randn(30, 400) + 3, torch.arange(30) // 11
    early, late = (Moments.of(features[s], labels[s], 3) for s in (slice(15), slice(15, None)))
    merged = early.merged(late)
    deviations = features - torch.stack([features[labels == c].mean(0) for c in range(3)])[labels]
    torch.testing.assert_close(merged.scatter, deviations.T @ deviations, atol=1e-3, rtol=0)


@pytest.mark.parametrize("spec", ["lda", "ridge", "simplecil"])
def test_the_head_is_the_same_in_any_instalments(spec):
    labels = torch.arange(3).repeat_interleave(torch.tensor([150, 9, 90]))
    data = examples(torch.randn(3, 12)[labels] + torch.randn(249, 12), labels)
    firsts, rest = data[torch.tensor([0, 150])], data[torch.randperm(249)]
    rest = rest.without(firsts)
    once = fitted(spec, [data])
    parts = fitted(spec, [firsts, *(rest[start : start + 50] for start in range(0, 247, 50))])
    probe = torch.randn(20, 12)
    torch.testing.assert_close(
        parts.model.scores(probe, "cnn"), once.model.scores(probe, "cnn"), atol=1e-3, rtol=1e-3
    )


def test_rows_beyond_the_memory_go_into_sums_once_they_fill_as_much():
    data = examples(torch.randn(52, 12), torch.arange(52) % 2)
    waiting, summed = (fitted("lda", [part], **{"recipe.memory": 40}) for part in (data[:50], data))
    assert (len(waiting.images["features only"]), len(summed.images["features only"])) == (10, 0)
    assert summed.statistics.modules["prototypes"].counts.tolist() == [[6], [6]]
    rows = [F.normalize(each.model.head.weight) for each in (summed, fitted("lda", [data]))]
    torch.testing.assert_close(*rows, atol=1e-4, rtol=0)


def test_whitening_finds_a_small_difference_under_a_large_nuisance():
    def draw(count):
        labels = torch.arange(count) % 2
        features = torch.randn(count, 8) * torch.tensor([9.0, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])
        return examples(features + labels[:, None] * 0.5 + torch.eye(8)[7] * 99, labels)

    train, test = draw(100), draw(400)
    right = {
        spec: (fitted(spec, [train]).model.scores(test.features, "cnn").argmax(1) == test.labels)
        for spec in ("lda", "simplecil")
    }
    assert right["lda"].float().mean() > 0.95 > 0.7 > right["simplecil"].float().mean()


@pytest.mark.parametrize("counts", [(1,), (1, 1), (2, 2, 2), (1, 2, 300)])
def test_any_number_of_images_will_do(counts):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    data = examples(torch.eye(16)[labels] + 0.05 * torch.randn(len(labels), 16), labels)
    scores = fitted("lda", [data]).model.scores(torch.eye(16)[: len(counts)], "cnn")
    assert scores.isfinite().all()
    assert scores.argmax(dim=1).tolist() == list(range(len(counts)))


def test_the_temperature_is_the_one_that_the_labels_were_drawn_at():
    logits = 2 * torch.randn(4000, 5)
    labels = logits.softmax(dim=1).multinomial(1)[:, 0]
    assert fit_temperature(logits * 30, labels).temperature == approx(30, rel=0.06)


def test_eight_right_answers_are_not_certainty():
    fit = fit_temperature(torch.tensor([[1.0, 0]] * 8), torch.zeros(8, dtype=torch.int64))
    assert torch.sigmoid(torch.tensor(1 / fit.temperature)).item() == approx(0.95, abs=1e-3)
