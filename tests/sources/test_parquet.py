import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from small import stills

from evenhand import DataError, EvenhandWarning, list_images


def labels(data, classes=None):
    return [label for _, label in list_images(data, classes)]


def write(file, names=None, **columns):
    table = pa.table(columns)
    if names:
        features = {column: {"names": names} for column in ("label", "fine_label")}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = table.replace_schema_metadata(metadata)
    file.parent.mkdir(exist_ok=True)
    pq.write_table(table, file, row_group_size=2)
    return file


def paths(data, **options):
    return [path for path, _ in list_images(data, **options)]


def png(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def test_the_hugging_face_layout_gives_named_labels(tmp_path):
    images = [{"bytes": content, "path": "gone.png"} for content in (b"0", b"1", b"2")]
    columns = {"img": images, "coarse_label": [0, 0, 0], "fine_label": [1, 0, 1]}
    file = write(tmp_path / "a.parquet", ["cat", "dog"], **columns)
    assert labels(file) == ["dog", "cat", "dog"]
    assert labels(f"{tmp_path}#coarse_label") == ["0", "0", "0"]


def test_a_list_of_one_label_is_named_too(tmp_path):
    features = {"labels": {"feature": {"names": ["cat", "dog"]}, "_type": "List"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"image": [b"0", b"1"], "labels": [[1], [0]]}, metadata=metadata)
    pq.write_table(table, tmp_path / "a.parquet")
    assert labels(tmp_path) == ["dog", "cat"]


def test_chosen_classes_are_read_across_shards_from_bytes_and_files(tmp_path, create):
    images, names = stills(range(3), seed=0, count=3)
    cells = [{"bytes": png(image), "path": None} for image in images]
    cells[7:] = {"bytes": None, "path": "7.png"}, None
    first = write(tmp_path / "data/train-00000-of-00002.parquet", image=cells[:4], label=names[:4])
    write(first.with_name("train-00001-of-00002.parquet"), image=cells[4:], label=names[4:])
    first.with_name("7.png").write_bytes(png(images[7]))
    model = create()
    with pytest.warns(EvenhandWarning, match=r"00001-of-00002\.parquet row 4: the row holds no"):
        update = model.learn(first.parent, classes=["c00", "c02"], skip_unreadable=True)
    assert update.images == 5
    assert [found.label for found in model.predict(images[[0, 7]])] == ["c00", "c02"]


def test_mixed_splits_are_refused_with_a_pattern_that_works(tmp_path):
    write(tmp_path / "train-00000-of-00001.parquet", image=[b"0"], label=["a"])
    write(tmp_path / "test-00000-of-00001.parquet", image=[b"1"], label=["b"])
    with pytest.raises(DataError, match="mixes the splits test, train") as refusal:
        list_images(tmp_path)
    assert labels(str(refusal.value).split('"')[1]) == ["a"]


def test_a_missing_shard_is_named(tmp_path):
    for i in 0, 2:
        write(tmp_path / f"train-0000{i}-of-00003.parquet", image=[b"0"], label=["a"])
    with pytest.raises(DataError, match=r"train-00001-of-00003\.parquet is missing"):
        list_images(tmp_path)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"image": [b"0", b"1"], "label": [0, -1]}, "row 1 has no label"),
        ({"image": [b"0", b"1"], "label": [0, None]}, "row 1 has no label"),
        ({"image": [b"0"]}, "without labels"),
        ({"text": ["a"], "n": [1], "label": [0]}, "no image column"),
        ({"left": [b"0"], "right": [b"1"], "label": [0]}, "several image columns"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, columns, cause):
    with pytest.raises(DataError, match=cause):
        list_images(write(tmp_path / "a.parquet", ["cat"], **columns))


def test_a_truncated_file_is_named(tmp_path):
    file = write(tmp_path / "a.parquet", image=[b"0"], label=["a"])
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"a\.parquet as Parquet"):
        list_images(file)


def test_paths_can_start_at_another_folder_and_lack_their_suffix(tmp_path):
    (tmp_path / "7.png").touch()
    file = write(tmp_path / "meta/a.parquet", id=[7], label=["cat"])
    assert paths(file, image_root=tmp_path) == [str(tmp_path / "7.png")]


def test_the_pictures_of_a_repositorys_readme_are_no_class(tmp_path):
    write(tmp_path / "data/train-00000-of-00001.parquet", image=[b"0"], label=["a"])
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/banner.png").touch()
    assert labels(tmp_path) == ["a"]


def test_a_shard_that_git_has_not_pulled_is_named(tmp_path):
    (tmp_path / "a.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="git lfs pull"):
        list_images(tmp_path)


def test_names_are_looked_up_as_a_csv_files_are(tmp_path):
    (tmp_path / "train").mkdir()
    (image := tmp_path / "train" / "7.jpg").touch()
    file = write(tmp_path / "train.parquet", id=[7], label=["cat"])
    assert paths(file) == [str(image)]
    file = write(tmp_path / "moved.parquet", path=["/old/home/7.jpg"], label=["cat"])
    assert paths(file, image_root=image.parent) == [str(image)]


def test_a_number_in_the_data_sets_name_stays_in_the_suggested_pattern(tmp_path):
    for name in ("cifar10_train-0", "cifar10_test-0"):
        write(tmp_path / f"{name}.parquet", image=[b"0"], label=["a"])
    with pytest.raises(DataError, match=r"cifar10_train-\*\.parquet"):
        list_images(tmp_path)


def test_two_configurations_beside_a_readmes_picture_are_warned_of(tmp_path):
    for name in ("full", "cropped"):
        write(tmp_path / name / "train-00000-of-00001.parquet", image=[b"0"], label=["a"])
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "cover.png").touch()
    with pytest.warns(EvenhandWarning, match="Several series"):
        assert len(list_images(tmp_path)) == 2
