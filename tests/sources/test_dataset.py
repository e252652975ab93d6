import io
from collections import namedtuple
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from small import stills
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset
from torchvision.datasets import CIFAR10, ImageFolder

from evenhand import DataError, EvenhandWarning, list_images

pytestmark = pytest.mark.filterwarnings("error::evenhand.EvenhandWarning")

PAIRS = [("a.jpg", "cat"), ("b.jpg", "dog"), ("c.jpg", "cat"), ("d.jpg", "eel")]


class Passes(IterableDataset):
    """Gives the next of `passes` each time that it is read."""

    def __init__(self, *passes):
        self.passes = iter(passes)

    def __iter__(self):
        return iter(next(self.passes))


def labels(data, classes=None):
    return [label for _, label in list_images(data, classes)]


def numbered(*labels):
    return TensorDataset(torch.zeros(len(labels), 3, 8, 8), torch.tensor(labels))


def test_numbers_are_their_own_names():
    assert labels(numbered(4, 2)) == ["4", "2"]


def test_numbers_are_named_by_classes_even_through_a_subset():
    dataset = numbered(1, 0, 0)
    dataset.classes = ["cat", "dog"]
    assert labels(Subset(dataset, [2, 0])) == ["cat", "dog"]


def test_a_number_that_classes_does_not_name_is_refused():
    dataset = numbered(0, -1)
    dataset.classes = ["cat", "dog"]
    with pytest.raises(DataError, match="gives the label -1"):
        list_images(dataset)


def test_a_torchvision_data_set_is_listed_without_decoding(folder):
    ((path, label),) = list_images(Subset(folder("cat", "dog"), [3]))
    assert (Path(path).parts[-2:], label) == (("dog", "1.jpg"), "dog")


@pytest.mark.parametrize("form", [list, iter])
def test_any_run_of_pairs_is_read(form):
    assert list_images(form(PAIRS), ["cat", "dog"]) == PAIRS[:3]


def test_a_stream_that_is_shuffled_anew_keeps_its_labels(create):
    images, names = stills(range(3), seed=0, count=4)
    items, model = list(zip(images, names, strict=True)), create()
    model.learn(Passes(items, *[items[::-1]] * 9), classes=["c00", "c01"])
    assert [found.label for found in model.predict(images[:8])] == names[:8]


def test_a_stream_that_runs_dry_is_refused(create):
    with pytest.raises(DataError, match="read a second time"):
        create().learn(Passes(PAIRS, [], []))


def test_items_without_labels_are_refused():
    with pytest.raises(DataError, match="not a pair"):
        list_images(TensorDataset(torch.zeros(2, 3, 8, 8)))


@pytest.fixture
def folder(tmp_path):
    """Makes an ImageFolder of two images a class."""

    def make(*names, kind=ImageFolder, **options):
        top = tmp_path / "-".join(names)
        for name in names:
            (top / name).mkdir(parents=True, exist_ok=True)
            (top / name / "0.jpg").touch()
            (top / name / "1.jpg").touch()
        return kind(top, **options | ({} if kind is ImageFolder else {"loader": str}))

    return make


def names_by_image(dataset):
    found = [(Path(path).parent.name, label) for path, label in list_images(dataset)]
    assert len(found) == len(dataset)
    assert len(set(found)) == len(dict(found))
    return dict(found)


def own(*names):
    return {name: name for name in names}


class Wrapper(Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, i):
        return self.inner[i]


def test_each_joined_data_set_names_its_own_labels_however_they_are_cut(folder):
    joined = Subset(folder("cat", "dog"), [3, 0]) + (folder("dog", "eel") + folder("fox"))
    assert names_by_image(joined) == own("cat", "dog", "eel", "fox")
    assert names_by_image(Subset(joined, torch.tensor([-1, 4, 1]))) == own("fox", "eel", "cat")


def test_chained_streams_name_their_own_labels():
    first, second = Passes(*[[("a.jpg", 0)]] * 2), Passes(*[[("b.jpg", 0)]] * 2)
    first.classes, second.classes = ["cat"], ["dog"]
    assert labels(first + second) == ["cat", "dog"]


def test_numbers_that_two_parts_may_mean_differently_are_not_passed_over(folder):
    with pytest.raises(DataError, match="Set `classes` on each part"):
        list_images(folder("cat") + numbered(0))
    assert labels(folder("cat") + numbered(1)) == ["cat", "cat", "1"]


def test_names_that_are_set_on_joined_numbers_are_used():
    joined = numbered(1) + numbered(0)
    joined.classes = ["cat", "dog"]
    assert labels(joined) == ["dog", "cat"]


def test_a_list_that_reading_does_not_use_is_ignored(folder):
    dataset = folder("cat", "dog")
    dataset.targets = [1, 1]
    assert names_by_image(dataset) == own("cat", "dog")
    dataset.samples = [(dataset.samples[0][0], 1), *dataset.samples[1:3]]
    assert labels(dataset) == ["dog", "cat", "dog"]


def test_a_list_that_reading_uses_is_followed():
    dataset = CIFAR10.__new__(CIFAR10)
    vars(dataset).update(data=[None] * 2, targets=[1, 0, 1], classes=["cat", "dog"])
    dataset.target_transform = None
    assert labels(dataset) == ["dog", "cat"]


def test_a_subclass_is_asked_for_its_items(folder):
    class Reversed(ImageFolder):
        def __getitem__(self, i):
            return *super().__getitem__(-1 - i), "some/path.jpg"

    assert names_by_image(folder("cat", "dog", kind=Reversed)) == own("cat", "dog")
    assert names_by_image(Subset(folder("cat", "dog", kind=Reversed), [0])) == own("dog")


def test_names_that_are_borrowed_follow_labels_that_were_numbered_anew(folder):
    class WithPaths(ImageFolder):
        def __getitem__(self, i):
            return *super().__getitem__(i), self.samples[i][0]

    class Shifted(Subset):
        def __getitem__(self, i):
            image, label, _ = super().__getitem__(i)
            return image, label - 1

        __getitems__ = None

    class Augmented(Subset):
        def __getitem__(self, i):
            return super().__getitem__(i)

        __getitems__ = None

    with_paths = folder("cat", "dog", "eel", kind=WithPaths, target_transform=lambda y: y - 1)
    assert names_by_image(Subset(with_paths, [2, 4])) == own("dog", "eel")
    assert labels(Augmented(with_paths, [2, 4])) == ["dog", "eel"]
    with pytest.raises(DataError, match="Shifted changes the labels"):
        list_images(Shifted(with_paths, [2, 4]))


@pytest.mark.parametrize("numbers", [(1, 0), (1, 2), (7, 3)])
def test_class_to_idx_says_what_a_label_means(folder, numbers):
    class Numbered(ImageFolder):
        def find_classes(self, _):
            return ["cat", "dog"], dict(zip(["cat", "dog"], numbers, strict=True))

    assert labels(folder("cat", "dog", kind=Numbered)) == ["cat", "cat", "dog", "dog"]


def test_a_class_label_names_a_key_that_a_transform_renamed():
    dataset = Wrapper([{"pixel_values": torch.zeros(3, 8, 8), "labels": 1}])
    dataset.features = {"image": None, "label": SimpleNamespace(names=["cat", "dog"])}
    assert labels(dataset) == ["dog"]


def test_a_list_of_class_labels_names_a_tensor_of_one():
    dataset = Wrapper([{"image": b"", "labels": torch.tensor([1])}])
    dataset.features = {"labels": SimpleNamespace(feature=SimpleNamespace(names=["cat", "dog"]))}
    assert labels(dataset) == ["dog"]


def test_classes_that_are_only_numbered_anew_keep_their_names(folder):
    joined = folder("cat", "dog") + folder("eel", "fox", target_transform=lambda y: y + 2)
    assert names_by_image(joined) == own("cat", "dog", "eel", "fox")
    last = Subset(folder("cat", "dog", "eel", target_transform={2: 0}.__getitem__), [4, 5])
    assert names_by_image(last) == own("eel")
    swapped = folder("cat", "dog", target_transform=lambda y: 1 - y)
    assert names_by_image(Subset(swapped, [0])) == own("cat")
    cut = folder("cat", "dog", "eel")
    cut.samples = [(path, number - 1) for path, number in cut.samples if number]
    assert names_by_image(cut) == own("dog", "eel")


def test_a_transform_beside_classes_of_ones_own_must_not_move_labels():
    dataset = numbered(1, 0)
    dataset.classes, dataset.target_transform = ["cat", "dog"], torch.tensor
    assert labels(dataset) == ["dog", "cat"]
    dataset.target_transform = lambda y: 1 - y
    with pytest.raises(DataError, match="before or after"):
        list_images(dataset)


def test_classes_that_are_joined_need_a_name(folder):
    merged = folder("cat", "dog", "eel", target_transform=lambda y: y // 2)
    with pytest.raises(DataError, match="'cat' and 'dog' the one label 0"):
        list_images(merged)
    merged.classes = ["pet", "fish"]
    assert names_by_image(merged) == {"cat": "pet", "dog": "pet", "eel": "fish"}


def test_a_transform_may_give_the_names(folder):
    dataset = folder("cat", "dog", target_transform=["Katze", "Hund"].__getitem__)
    assert names_by_image(dataset) == {"cat": "Katze", "dog": "Hund"}


def test_a_wrapper_that_hides_names_is_warned_of(folder):
    class Opened(ImageFolder): ...

    inner = Subset(folder("cat", kind=Opened) + folder("dog", kind=Opened), [0, 3])
    with pytest.warns(EvenhandWarning, match="Wrapper has no `classes`"):
        assert labels(Wrapper(inner)) == ["0", "0"]


@pytest.mark.parametrize(
    ("classes", "names"),
    [
        ({"dog": 1, "cat": 2}, ["dog", "cat"]),
        ({2: "cat", 1: "dog"}, ["dog", "cat"]),
        ([("eel",), ("dog", "hound"), ("cat",)], ["dog, hound", "cat"]),
        (torch.tensor([1, 2]), ["1", "2"]),
        (3, ["1", "2"]),
    ],
)
def test_classes_come_in_several_forms(classes, names):
    dataset = numbered(1, 2)
    dataset.classes = classes
    assert labels(dataset) == names


@pytest.mark.parametrize(
    "item",
    [
        [b"pixels", torch.tensor(7), 0],
        (3, b"pixels", 7),
        (b"pixels", "a.jpg", 7),
        (b"pixels", torch.zeros(3, 8, 8), 7),
        (io.BytesIO(b"pixels"), 7),
        namedtuple("Sample", "image task label")(b"pixels", 0, 7),
        {"path": "a.jpg", "img": b"pixels", "coarse_label": 0, "fine_label": 7},
        {"image": {"bytes": b"pixels", "path": None}, "labels": 7},
        {"x": b"pixels", "y": 7},
    ],
)
def test_the_image_and_label_are_found_in_an_item_of_any_shape(item):
    assert list_images([item]) == list_images(iter([item])) == [("image 0", "7")]


def test_an_index_in_the_place_of_the_label_is_warned_of():
    with pytest.warns(EvenhandWarning, match="position 1"):
        list_images([("a.jpg", i, "cat") for i in range(3)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("after", [(0, 0, 1, 1), (3, 3, 3, 3), (0, 1, 2, 3), (0.5, 1.5, 0.5, 1.5)])
def test_a_name_may_be_followed_by_its_number_a_task_an_index_or_a_weight(after):
    names = ["cat", "cat", "dog", "dog"]
    items = [("a.jpg", name, value) for name, value in zip(names, after, strict=True)]
    assert labels(items) == names


def test_hugging_faces_features_name_the_labels():
    class Table(list):
        features = {"label": SimpleNamespace(names=["cat", "dog"])}  # noqa: RUF012

    rows = Table({"image": b"", "label": label} for label in (1, 0, -1))
    assert labels(Subset(rows, [0, 1])) == ["dog", "cat"]
    with pytest.raises(DataError, match="-1, which names no class"):
        list_images(rows)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (DataLoader(PAIRS, batch_size=2), r"loader\.dataset"),
        ({"train": PAIRS, "test": PAIRS}, r"data\['train'\]"),
        ([{"image": b"", "caption": "a cat"}], "no label keys among image, caption"),
        (Subset(PAIRS, [0, 9]), "Item 1 .* cannot be read"),
        (io.BytesIO(b"pixels"), "data without labels"),
    ],
)
def test_what_is_no_data_set_of_images_and_labels_is_refused_with_the_fix(data, cause):
    with pytest.raises(DataError, match=cause):
        list_images(data)
