import json
import re

import numpy as np
import pytest
import torch
from benches import evenhand
from PIL import Image
from torch import nn

from evenhand import DataError, EvenhandWarning, Learner, register
from evenhand.extend import Backbone

pytestmark = pytest.mark.filterwarnings(
    "error::evenhand.EvenhandWarning", "ignore:The model has learned"
)

NAMES = ["red", "green", "blue"]
MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class LeftEdge(Backbone):
    """Its features are the colour of the first column of pixels."""

    kind, width = "left-edge", 3

    def __init__(self, preprocessing):
        super().__init__()
        self.preprocessing, self.gain = preprocessing, nn.Parameter(torch.ones(3))

    def forward(self, images):
        return images[..., 0].mean(2) * self.gain, ()

    def structure(self):
        return {"kind": self.kind}

    def blocks(self):
        return []


def pictures(width=8, low=100, high=140):
    """Eight of each class. Only their left quarter has its colour."""
    images = np.full((24, 8, width, 3), low, np.uint8)
    for i, image in enumerate(images):
        image[:, : width // 4, i % 3] = high + i
    return images, NAMES * 8


@pytest.fixture
def adopt(tmp_path, create):
    """By default, of a classifier that undoes ImageNet's normalisation and takes the brightest."""
    register(LeftEdge)

    def call(names=NAMES, exemplars=None, weight=None, bias=MEAN, **options):
        weight = STD.diag() if weight is None else weight
        torch.save({"gain": torch.ones(3), "fc.weight": weight, "fc.bias": bias}, tmp_path / "w.pt")
        return Learner.adopt(
            tmp_path / f"model{len(list(tmp_path.iterdir()))}",
            backbone="left-edge",
            weights=tmp_path / "w.pt",
            class_names=names,
            exemplars=exemplars or pictures(),
            progress=False,
            precision="fp32",
            **{"image_size": 8} | options,
        )

    return call


def advice(adopt, **arguments):
    with pytest.warns(EvenhandWarning) as caught:
        adopt(**arguments)
    (warning,) = caught
    return str(warning.message)


def test_a_classifier_that_is_given_rightly_gets_no_warning(adopt):
    assert adopt().evaluate(pictures()).accuracy == 100


@pytest.mark.parametrize("names", [["green", "blue", "red"], ["red", "blue", "green"]])
def test_the_true_order_of_the_names_is_found(adopt, names):
    with pytest.raises(DataError, match=re.escape(json.dumps(NAMES))):
        adopt(names=names)


def test_imagefolders_order_is_called_by_its_name(adopt):
    with pytest.raises(DataError, match='as ImageFolder numbers them: "blue", "green", "red"'):
        adopt(weight=STD.diag().flip(0), bias=MEAN.flip(0))


def test_two_swapped_names_are_found_among_many_and_none_in_random_answers(adopt):
    colours = torch.cartesian_prod(*[torch.arange(20, 240, 60)] * 3)[:40]
    centres, names = (colours / 255 - MEAN) / STD, [f"c{i}" for i in range(40)]
    nearest = {"weight": 2 * centres, "bias": -centres.square().sum(1)}

    def exemplars(shown):
        images = colours[shown, None, None].expand(-1, 8, 8, -1).byte().numpy().copy()
        images[:, 0, -1, 0] = np.arange(len(shown))
        return images, names * (len(shown) // 40)

    swapped = [*names[:7], "c30", *names[8:30], "c7", *names[31:]]
    with pytest.raises(DataError, match=r"with 'c7' as number 8, 'c30' as number 31\."):
        adopt(swapped, exemplars(torch.arange(40).repeat(3)), **nearest)
    for count in 40, 120:
        said = advice(
            adopt, names=names, exemplars=exemplars(torch.randint(40, [count])), **nearest
        )
        assert "Guessing scores" in said


def test_a_crop_that_it_was_not_trained_with_is_found(adopt):
    wide = pictures(width=32)
    assert "scores 100% against 33%, on 24 of them" in (said := advice(adopt, exemplars=wide))
    assert "give --resize 8 --squash." in said
    model = adopt(exemplars=wide, squash=True)
    assert Learner.load(model.path, progress=False).evaluate(wide).accuracy == 100


def test_another_normalisation_is_found(adopt):
    dark = {"exemplars": pictures(low=0, high=5), "weight": torch.eye(3), "bias": torch.zeros(3)}
    settings = dict(re.findall(r'--set "(recipe.\w+)=(.*?)"', advice(adopt, **dark)))
    model = adopt(**dark, settings={key: json.loads(value) for key, value in settings.items()})
    assert model.evaluate(dark["exemplars"]).accuracy == 100


def test_a_poor_score_that_nothing_explains_is_told(adopt):
    said = advice(adopt, weight=torch.zeros(3, 3))
    assert said.startswith("The classifier scores 33% on its 24 exemplars. Guessing scores 33%.")


def test_one_output_with_a_sigmoid_is_two_classes(adopt):
    images, labels = pictures()
    weight, bias = torch.tensor([[4.0, -2.0, -2.0]]) * STD, torch.tensor([-0.1])
    labels = ["red" if label == "red" else "other" for label in labels]
    model = adopt(["other", "red"], (images, labels), weight, bias)
    edge = (torch.tensor(images[0, 0, 0]) / 255 - MEAN) / STD
    wanted = (edge @ weight[0] - 0.1).sigmoid().item()
    assert dict(model.predict(images[0], top=2)[0].top)["red"] == pytest.approx(wanted, abs=1e-5)


def test_the_commands_take_the_folder_of_a_tables_images(adopt, tmp_path, monkeypatch):
    adopt()
    monkeypatch.chdir(tmp_path)
    for folder in "meta", "images", "test/red", "test/blue":
        (tmp_path / folder).mkdir(parents=True)
    rows = ["id,label"]
    for i, (image, label) in enumerate(zip(*pictures(width=32), strict=True)):
        Image.fromarray(image).save(f"images/{i}.png")
        rows.append(f"{i},{label}")
    (tmp_path / "meta/labels.csv").write_text("\n".join(rows))
    (tmp_path / "names.txt").write_text("\n".join(NAMES))
    data, given = "meta/labels.csv --image-root images", "--weights w.pt --class-names names.txt"
    for command, output in {
        f"adopt m --backbone left-edge --image-size 8 --squash {given} --exemplars {data}": "3 cl",
        f"evaluate m {data}": "100.00% of 24 images",
        f"learn m {data} --json": '"unchanged"',
        f"learn m {data} --dry-run": "Train",
    }.items():
        assert output in evenhand(*command.split())

    (tmp_path / "images/0.png").rename("test/red/0.png")
    with pytest.warns(EvenhandWarning, match="hold no images: blue"):
        assert Learner("m", progress=False).evaluate("test").images == {"red": 1}
