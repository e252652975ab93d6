import pytest
import torch
from PIL import Image
from small import photos
from tiny_backbones import save_timm
from torchvision.transforms import v2

from evenhand import DataError, Learner, SettingsError
from evenhand.testing import swatches

NAMES = ["class 2", "class 0", "class 1"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    return folder, save_timm(folder)


@pytest.fixture
def adopt(tmp_path, trained):
    folder, theirs = trained

    def call(**changes):
        arguments = {
            "class_names": NAMES,
            "exemplars": swatches({0: 20, 1: 20, 2: 20}, 0),
        } | changes
        paths = {"backbone": folder, "weights": folder / "model.safetensors"}
        return Learner.adopt(tmp_path / "m", progress=False, **paths, **arguments)

    call.theirs = theirs.eval()
    return call


@pytest.mark.filterwarnings("ignore:The classifier scores")
@pytest.mark.parametrize("method", ["neca", "bic"])
def test_it_predicts_as_the_classifier_did(adopt, method, tmp_path):
    model = adopt(method=method, exemplars=swatches({0: 1, 1: 1, 2: 1}, 0))
    folder = photos(tmp_path / "test", {0: 2, 5: 2})
    prepare = v2.Compose(
        [
            v2.Resize(36),
            v2.CenterCrop(32),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.5, 0.4, 0.3], [0.2, 0.25, 0.3]),
        ]
    )
    for found in model.predict(folder, top=3):
        wanted = adopt.theirs(prepare(Image.open(found.path))[None]).softmax(1)[0].tolist()
        assert dict(found.top) == pytest.approx(dict(zip(NAMES, wanted, strict=True)), abs=1e-5)


@pytest.mark.filterwarnings("ignore:The classifier scores")
@pytest.mark.slow
def test_it_then_learns_more(adopt):
    model = adopt()
    update = model.learn(swatches({7: 30}, 0), epochs=3, settings={"recipe.min_steps": 30})
    assert (model.classes, update.old_images) == ([*NAMES, "class 7"], 12)
    assert update.new_accuracy > 50


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"exemplars": swatches({0: 2, 1: 2}, 0)}, DataError, "without exemplars: class 2"),
        (
            {"exemplars": swatches({0: 1, 1: 1, 2: 1, 3: 1}, 0)},
            DataError,
            "Unknown class 'class 3'",
        ),
        ({"class_names": ["class 0"], "exemplars": swatches({0: 2}, 0)}, DataError, "3 outputs"),
        ({"class_names": ["a", "a", "b"]}, DataError, "'a' twice"),
        ({"method": "ucir"}, SettingsError, "linear head"),
        ({"method": "ridge"}, SettingsError, "with exemplars"),
        ({"resize": 8}, SettingsError, "Bad --resize 8"),
        ({"resize": 40, "settings": {"recipe.crop_pct": 1.0}}, SettingsError, "Give only one"),
        ({"memory": 2}, SettingsError, "cannot hold"),
    ],
)
def test_a_mistake_is_refused_and_leaves_no_model(adopt, changes, error, message, tmp_path):
    with pytest.raises(error, match=message):
        adopt(**changes)
    assert not (tmp_path / "m" / "current.json").exists()
