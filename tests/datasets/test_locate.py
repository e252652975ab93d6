import pytest

from evenhand import DataError, load_dataset


@pytest.mark.parametrize(
    ("name", "layout", "inside", "given"),
    [
        ("mnist", "idx", "MNIST/raw", ""),
        ("mnist", "idx", "MNIST/raw", "MNIST"),
        ("mnist", "idx", "MNIST/raw", "MNIST/raw"),
        ("mnist", "parquet", "data", ""),
        ("mnist", "parquet", "mnist/mnist", ""),
        ("fashion-mnist", "idx", "FashionMNIST/raw", ""),
        ("fashion-mnist", "parquet", "fashion_mnist", ""),
    ],
)
def test_the_mnists_are_found_in_their_usual_folders(grey, tmp_path, name, layout, inside, given):
    getattr(grey, layout)(tmp_path / inside)
    assert grey.matches(load_dataset(name, tmp_path / given))


@pytest.mark.parametrize("inside", ["cifar-100-python", "cifar100/cifar-100-python"])
def test_cifar_is_found_under_torchvisions_root(colour, tmp_path, inside):
    colour.pickles(tmp_path / inside)
    assert colour.matches(load_dataset("cifar100", tmp_path))


def test_a_parent_serves_each_data_set_its_own_files(grey, colour, tmp_path):
    grey.parquet(tmp_path / "mnist")
    colour.parquet(tmp_path / "cifar100")
    assert grey.matches(load_dataset("mnist", tmp_path))
    assert colour.matches(load_dataset("cifar100", tmp_path))


def test_a_named_folder_comes_before_loose_files(grey, tmp_path):
    grey.idx(tmp_path)
    grey.images["train"] //= 2
    grey.idx(tmp_path / "fashion-mnist")
    assert grey.matches(load_dataset("fashion-mnist", tmp_path))


def test_another_data_sets_folder_is_not_entered(grey, tmp_path):
    grey.idx(tmp_path / "FashionMNIST/raw")
    with pytest.raises(DataError, match="holds no files of MNIST"):
        load_dataset("mnist", tmp_path)


def test_another_data_sets_layout_is_refused_with_those_that_would_do(grey, tmp_path):
    with pytest.raises(DataError, match=r"no files of CIFAR-100.*cifar-100-python\.tar\.gz"):
        load_dataset("cifar100", grey.idx(tmp_path))


@pytest.mark.parametrize("name", ["nowhere", "train-images-idx3-ubyte.gz"])
def test_a_path_that_is_no_folder_is_refused(grey, tmp_path, name):
    with pytest.raises(DataError, match=f"There is no folder .*{name}"):
        load_dataset("mnist", grey.idx(tmp_path) / name)
