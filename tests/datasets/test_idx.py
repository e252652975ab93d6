import pytest

from evenhand import DataError, load_dataset


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_files_are_read_gzipped_or_not(grey, tmp_path, suffix):
    assert grey.matches(load_dataset("mnist", grey.idx(tmp_path, suffix)))


def test_a_file_that_was_unpacked_but_kept_its_name_is_read(grey, tmp_path):
    file = grey.idx(tmp_path, "") / "train-images-idx3-ubyte"
    file.rename(f"{file}.gz")
    assert grey.matches(load_dataset("mnist", tmp_path))


def test_a_missing_file_is_named(grey, tmp_path):
    (grey.idx(tmp_path) / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(DataError, match=r"t10k-labels-idx1-ubyte\.gz: No such file"):
        load_dataset("mnist", tmp_path)


@pytest.mark.parametrize("suffix", [".gz", ""])
@pytest.mark.parametrize("kept", [0, 10, -5])
def test_a_truncated_file_is_named(grey, tmp_path, suffix, kept):
    file = grey.idx(tmp_path, suffix) / f"train-images-idx3-ubyte{suffix}"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(DataError, match=f"{file.name}: it is damaged.*download it again"):
        load_dataset("mnist", tmp_path)


def test_a_web_page_in_place_of_a_file_is_refused(grey, tmp_path):
    (grey.idx(tmp_path) / "train-labels-idx1-ubyte.gz").write_text("<html>Not found</html>")
    with pytest.raises(DataError, match="does not begin as an idx1-ubyte file"):
        load_dataset("mnist", tmp_path)


def test_image_and_label_counts_must_agree(grey, tmp_path):
    grey.labels["train"] = grey.labels["train"][:-1]
    with pytest.raises(DataError, match="20 images but 19 labels"):
        load_dataset("mnist", grey.idx(tmp_path))
