import tarfile

import pytest
from benches import evenhand, result
from PIL import Image

from evenhand import DataError

PRESET = """
methods = ["simplecil"]
protocol = { dataset = "grocery", order = [7, 2], classes = 2, first = 1, increment = 1 }
recipe = { backbone = "pixels", image_size = 8 }
"""
COLOURS = {2: (250, 0, 0), 5: (0, 250, 0), 7: (0, 0, 250)}


@pytest.fixture
def clone(tmp_path):
    """Each class has a colour. In val, 2 and 7 have each other's."""
    (root := tmp_path / "dataset").mkdir()
    rows = [f"Product-{number},{number},Fruit,0" for number in reversed(range(81))]
    (root / "classes.csv").write_text("\n".join(["Class Name (str),Class ID (int)", *rows]))
    for side, split in enumerate(("train", "test", "val"), start=8):
        (root / split / "Fruit").mkdir(parents=True)
        for number in (2, 5, 7):
            colour = COLOURS[9 - number if split == "val" and number != 5 else number]
            Image.new("RGB", (side, side), colour).save(root / split / "Fruit" / f"{number}.png")
        lines = [f"{split}/Fruit/{number}.png, {number}, 0\n" for number in (2, 5, 7)]
        (root / f"{split}.txt").write_text("".join(lines))
    return tmp_path


@pytest.fixture
def bench(tmp_path, create):
    (tmp_path / "mine.toml").write_text(PRESET)

    def run(data, out="out", **settings):
        flags = ["--out", tmp_path / out, *(["--data", data] if data else [])]
        evenhand("bench", tmp_path / "mine.toml", *flags, **settings)
        return result(tmp_path / out, "simplecil")

    return run


@pytest.mark.slow
@pytest.mark.parametrize("packed", [False, True])
def test_the_lists_give_the_images_and_the_table_their_names(bench, clone, packed):
    for split in ("train", "test", "val") if packed else ():
        with tarfile.open(clone / "dataset" / f"{split}.tar.gz", "w:gz") as archive:
            for name in (split, f"{split}.txt"):
                archive.add(clone / "dataset" / name, name)
        (clone / "dataset" / f"{split}.txt").unlink()
    tested = bench(clone)
    assert (tested["classes"], tested["last"]) == ([["Product-7"], ["Product-2"]], 100)


@pytest.mark.slow
def test_tuning_is_scored_on_the_validation_photos(bench, clone):
    assert bench(clone / "dataset", "tuning", protocol__dataset="grocery-validation")["last"] == 0


def test_what_is_missing_is_named(bench, clone):
    with pytest.raises(DataError, match="Clone https"):
        bench(None)
    with pytest.raises(DataError, match=r"holds classes\.csv"):
        bench(clone / "dataset" / "train")
    with pytest.raises(DataError, match="no training image of Product-3"):
        bench(clone, protocol__order=[3, 7])
    (clone / "dataset" / "test.txt").unlink()
    with pytest.raises(DataError, match=r"test\.txt: No such file"):
        bench(clone)
