import warnings

import numpy as np
import pytest
import torch
from pytest import approx
from sklearn.metrics import roc_auc_score
from small import Pixels, bursts, learner, stills

from evenhand import EvenhandWarning, Learner
from evenhand.testing import swatches


@pytest.fixture
def model(create):
    (made := create()).learn(stills(range(3), 0))
    return made


@pytest.mark.parametrize("options", [{"batch_size": 7}, {"diagnose": True}])
def test_its_figures_are_those_of_the_predictions(model, options):
    images, labels = bursts(range(5), 1, count=20, length=1, light=9)
    result = model.evaluate((images, labels), unknown=True, **options)
    found = model.predict(images)
    known, others = found[:60], found[60:]
    right = np.array([each.label == label for each, label in zip(known, labels, strict=False)])
    assert 0 < result.accuracy == approx(100 * right.mean()) != 100
    assert result.top5.accuracy == 100
    assert sum(each.count for each in result.confusions) == (~right).sum()
    counts = [each.count for each in result.confusions]
    assert counts == sorted(counts, reverse=True)
    for confusion in result.confusions:
        surest = [each.probability for each in confusion.examples]
        assert surest == sorted(surest, reverse=True)
        for mistake in confusion.examples:
            row = int(mistake.path.split()[1])
            assert (labels[row], found[row].label) == (confusion.label, confusion.predicted)
            assert (mistake.pixels.numpy() == images[row]).all()
    sure = np.array([each.probability for each in known])
    bins = np.minimum(sure * 15 // 1, 14)
    gaps = [abs(sure[bins == n].sum() - right[bins == n].sum()) for n in range(15)]
    assert result.calibration_error == approx(100 * sum(gaps) / 60, abs=1e-2)
    novelty = [each.novelty for each in found]
    assert result.unknown.auroc == approx(roc_auc_score([0] * 60 + [1] * 40, novelty), abs=1e-3)
    assert result.unknown.known_rejected == approx(100 * np.mean([e.unknown for e in known]))
    assert result.unknown.unknown_rejected == approx(100 * np.mean([e.unknown for e in others]))


def test_a_feature_cache_serves_the_unknown_images_too(model, tmp_path):
    data, seen = bursts(range(5), 1, count=20, length=1, light=9), []
    cached = Learner(model.path, feature_cache=tmp_path / "cache", progress=False)
    cached.evaluate(data, unknown=True)

    def count(module, inputs):
        seen.extend(inputs[0] if isinstance(module, Pixels) else ())

    with torch.nn.modules.module.register_module_forward_pre_hook(count):
        found = cached.evaluate(data, unknown=True).unknown
        assert not seen
        assert found.auroc == approx(model.evaluate(data, unknown=True).unknown.auroc)
    assert len(seen) == 100


def test_it_says_when_its_images_were_learned_and_still_counts_them(model):
    (old, labels), (new, _) = stills(range(3), 0), stills(range(3), 1)
    with pytest.warns(EvenhandWarning, match="learned 12 of these 30 .* other 18 it gets 100.0%"):
        result = model.evaluate((np.concatenate([old[:12], new[12:]]), labels))
    assert (result.learned, sum(result.images.values())) == (12, 30)
    model.learn(stills([3], 2), validate=(new, labels))
    with warnings.catch_warnings(action="error"):
        assert model.evaluate((new, labels)).learned == 0


@pytest.mark.usefixtures("shallow")
def test_the_diagnosis_has_a_figure_for_each_class_task_and_radius(tmp_path):
    model = learner(tmp_path, "er", [{0: 20, 1: 20}, {2: 20, 3: 20}])
    found = model.evaluate(swatches(dict.fromkeys(range(3), 5), 9), diagnose=True).diagnosis
    assert (len(found.head_norms), len(found.mean_logits)) == (4, 2)
    assert [each is None or 0 < each < 2 for each in found.feature_shift] == [True] * 4
    assert found.feature_shift[3] is None
    rises = list(found.sharpness.values())
    assert 0 < rises[0] < rises[1] < rises[2] < rises[3]


def test_it_knows_learned_images_once_they_are_extracted(create, tmp_path):
    images, labels = stills(range(2), 0)
    (model := create()).learn((images.repeat(3, axis=1).repeat(2, axis=2), labels))
    model.images(extract=tmp_path / "kept")
    with pytest.warns(EvenhandWarning, match="has learned"):
        result = model.evaluate(tmp_path / "kept")
    assert result.learned == sum(result.images.values())
