import json

import onnxruntime
import pytest
from small import learner
from tiny_backbones import save_transformers

from evenhand import Learner, ModelError, SettingsError, export
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("shallow")


def test_the_file_predicts_as_the_model_does_under_the_users_names(tmp_path):
    save_transformers(tmp_path / "net")
    (images, _), names = swatches({0: 5, 1: 5}, 0), ["=茶", 'mug, "big"']
    model = Learner.create(tmp_path / "m", backbone=tmp_path / "net", progress=False)
    model.learn((images, [name for name in names for _ in range(5)]))
    model.export(file := tmp_path / "m.onnx")

    session = onnxruntime.InferenceSession(file)
    (image,), (output,) = session.get_inputs(), session.get_outputs()
    assert (image.name, image.type, image.shape) == ("image", "tensor(uint8)", ["N", 32, 32, 3])
    assert output.name == "probabilities"
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == names
    plain = images[:, :1, :1].repeat(32, 1).repeat(32, 2)  # resizing leaves these as they are
    for row, found in zip(
        session.run(None, {"image": plain})[0], model.predict(plain, top=2), strict=True
    ):
        assert dict(zip(names, row, strict=True)) == pytest.approx(dict(found.top), abs=1e-4)
    assert b"site-packages" not in file.read_bytes()


def test_the_wide_network_exports(tmp_path):
    model = learner(tmp_path / "m", tasks=[{0: 9, 1: 9}], recipe__backbone="wide-half")
    model.export(file := tmp_path / "m.onnx")
    images = swatches({0: 2, 1: 2}, 5)[0]
    (rows,) = onnxruntime.InferenceSession(file).run(None, {"image": images})
    wanted = [found.probability for found in model.predict(images)]
    assert rows.max(axis=1) == pytest.approx(wanted, abs=1e-4)


def test_a_file_that_fails_the_check_is_not_written(tmp_path, monkeypatch):
    model = learner(tmp_path / "m", tasks=[{0: 9, 1: 9}])
    other = learner(tmp_path / "other", tasks=[{2: 9, 5: 9}], seed=1)
    other.export(file := tmp_path / "m.onnx")
    content = file.read_bytes()
    monkeypatch.setattr(export, "_serialise", lambda *_: content)
    with pytest.raises(ModelError, match="differs from the model"):
        model.export(tmp_path / "wrong.onnx")
    assert not (tmp_path / "wrong.onnx").exists()


def test_only_an_onnx_file_is_ever_replaced(tmp_path):
    model = learner(tmp_path / "m", tasks=[{0: 9, 1: 9}])
    with pytest.raises(SettingsError, match=r"ends in \.onnx"):
        model.export(model.path / "current.json")
