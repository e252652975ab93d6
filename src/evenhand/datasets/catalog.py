"""What is known about each data set without any of its files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from evenhand.datasets.cifar import ARCHIVE, CIFAR
from evenhand.datasets.idx import IDX
from evenhand.datasets.layout import Layout
from evenhand.datasets.shards import PARQUET


@dataclass(frozen=True)
class Dataset:
    title: str
    side: int
    class_names: tuple[str, ...]
    """Used when a copy does not name its classes."""
    folder_names: tuple[str, ...]
    """What its folder is usually called, in lower case and without punctuation."""
    layouts: tuple[Layout, ...]
    first_labels: tuple[int, ...] = ()
    """How the official training split begins. It tells apart data sets of the same shape."""
    mirrors: tuple[str, ...] = ()
    md5s: Mapping[str, str] = field(default_factory=dict)
    """The files to download from a mirror, each with its checksum."""
    bundled: Path | None = None


_CIFAR100 = Dataset(
    title="CIFAR-100",
    side=32,
    class_names=tuple(map(str, range(100))),
    folder_names=("cifar100", "cifar100python"),
    layouts=(PARQUET, CIFAR, ARCHIVE),
    mirrors=("https://www.cs.toronto.edu/~kriz/",),
    md5s={"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"},
)

_MNIST = Dataset(
    title="MNIST",
    side=28,
    class_names=tuple(map(str, range(10))),
    folder_names=("mnist",),
    layouts=(IDX, PARQUET),
    first_labels=(5, 0, 4, 1, 9, 2, 1, 3, 1, 4),
    mirrors=("https://ossci-datasets.s3.amazonaws.com/mnist/", "http://yann.lecun.com/exdb/mnist/"),
    md5s={
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    },
)

_FASHION_MNIST = Dataset(
    title="Fashion-MNIST",
    side=28,
    class_names=(
        "T-shirt/top",
        "Trouser",
        "Pullover",
        "Dress",
        "Coat",
        "Sandal",
        "Shirt",
        "Sneaker",
        "Bag",
        "Ankle boot",
    ),
    folder_names=("fashionmnist",),
    layouts=(IDX, PARQUET),
    first_labels=(9, 0, 0, 3, 0, 2, 7, 2, 5, 5),
    mirrors=("http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",),
    md5s={
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
)

DATASETS: Mapping[str, Dataset] = {
    "cifar100": _CIFAR100,
    "mnist": _MNIST,
    "fashion-mnist": _FASHION_MNIST,
    "fashion-mnist-sample": replace(
        _FASHION_MNIST,
        folder_names=("fashionmnistsample",),
        mirrors=(),
        md5s={},
        bundled=Path(__file__).with_name("fashion-mnist-sample"),
    ),
}


def n_classes(name: str) -> int:
    return len(DATASETS[name].class_names)


def plain(name: str) -> str:
    """A name without case or punctuation, so that `FashionMNIST` matches `fashion_mnist`."""
    return "".join(filter(str.isalnum, name.lower()))
