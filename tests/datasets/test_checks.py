import pytest

from evenhand import DataError, load_dataset

DIGITS = list("0123456789")
CLOTHES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
NAMES = {"mnist": DIGITS, "fashion-mnist": CLOTHES.split(",")}


def test_images_of_another_size_are_another_data_set(grey, tmp_path):
    with pytest.raises(DataError, match="has images of 28×28, and CIFAR-100's are 32×32"):
        load_dataset("cifar100", grey.parquet(tmp_path), labels=[0, 1])


def test_another_number_of_classes_is_another_data_set(colour, tmp_path):
    with pytest.raises(DataError, match="names 10 classes, and CIFAR-100 has 100"):
        load_dataset("cifar100", colour.parquet(tmp_path, names=DIGITS), labels=[0, 1])


def test_the_first_labels_give_fashion_mnist_away_in_any_folder(grey, tmp_path):
    grey.labels["train"][:10] = 9, 0, 0, 3, 0, 2, 7, 2, 5, 5
    with pytest.raises(DataError, match="holds Fashion-MNIST, not MNIST, going by its first"):
        load_dataset("mnist", grey.idx(tmp_path / "mnist"))


@pytest.mark.parametrize(
    ("asked", "held"), [("mnist", "fashion-mnist"), ("fashion-mnist", "mnist")]
)
def test_class_names_tell_the_mnists_apart(grey, tmp_path, asked, held):
    with pytest.raises(DataError, match="going by its class names"):
        load_dataset(asked, grey.parquet(tmp_path, names=NAMES[held]))


def test_a_folders_name_tells_the_mnists_apart(grey, tmp_path):
    with pytest.raises(DataError, match="holds MNIST, not Fashion-MNIST, going by the name"):
        load_dataset("fashion-mnist", grey.idx(tmp_path / "MNIST/raw"))


def test_a_folders_name_outranks_classes_named_by_index(grey, tmp_path):
    grey.parquet(tmp_path / "fashion-mnist", names=DIGITS)
    assert grey.matches(load_dataset("fashion-mnist", tmp_path))


@pytest.mark.parametrize("label", [-1, 10])
def test_a_label_out_of_range_is_refused(grey, tmp_path, label):
    grey.labels["test"][0] = label
    with pytest.raises(DataError, match=f"test split.* has the label {label}, .* 0 to 9"):
        load_dataset("mnist", grey.parquet(tmp_path))


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_requested_class_must_be_in_both_splits(grey, tmp_path, split):
    grey.labels[split][grey.labels[split] == 3] = 4
    with pytest.raises(DataError, match=f"The {split}.* has no images of class 3"):
        load_dataset("mnist", grey.idx(tmp_path), labels=[2, 3])


def test_a_class_that_is_not_requested_may_be_absent(grey, tmp_path):
    grey.labels["test"][grey.labels["test"] == 3] = 4
    assert len(load_dataset("mnist", grey.idx(tmp_path), labels=[0, 1]).test.labels) == 2
