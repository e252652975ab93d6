"""A network as one ONNX file, from pixels to probabilities, checked before it is written."""

import io
import json
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from evenhand.errors import ModelError, SettingsError
from evenhand.nets._pretrained_files import cause
from evenhand.nets.network import Network
from evenhand.store.files import write_atomically

TOLERANCE = 1e-3  # in a probability
MAX_BYTES = 2**31 - 2**24  # of weights; protobuf's limit for a file is 2 GiB


class Probabilities(nn.Module):
    def __init__(self, network: Network, readout: str) -> None:
        super().__init__()
        self.network, self.readout = network, readout

    def forward(self, image: Tensor) -> Tensor:
        features, _ = self.network.backbone(self.network.normalise(image))
        return self.network.scores(features, self.readout).softmax(dim=1)


def export(
    network: Network, readout: str, classes: Sequence[str], path: Path, samples: Tensor
) -> float:
    """Returns the most that ONNX Runtime and the network differ by on `samples`, N×H×W×3."""
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise SettingsError(
            "Exporting needs more packages: pip install onnx onnxruntime onnxscript"
        )
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise SettingsError(f"Cannot export to {path}. Name a file that ends in .onnx.")
    if sum(tensor.nbytes for tensor in network.state_dict().values()) > MAX_BYTES:
        raise ModelError("This network is over the 2 GiB that one ONNX file can hold.")
    module = Probabilities(network, readout).eval()
    metadata = {
        "classes": json.dumps(list(classes)),
        "preprocessing": network.preprocessing.model_dump_json(exclude={"mean", "std"}),
    }
    try:
        with _quietly():
            content = _serialise(module, network.preprocessing.size, metadata)
            difference = _difference(content, module, samples)
    except Exception as error:  # the exporter and the runtime have no common base for theirs
        raise ModelError(
            f"This network cannot be exported: {cause(error)}. Nothing was written. "
            "Upgrade torch, onnxscript and onnxruntime, or use another backbone."
        ) from error
    if not difference <= TOLERANCE:
        raise ModelError(
            f"ONNX Runtime differs from the model by {difference:.2g} in a probability, so nothing "
            "was written. Upgrade torch, onnxscript and onnxruntime, or use another backbone."
        )
    write_atomically(path, content)
    return difference


def _serialise(module: nn.Module, size: int, metadata: dict[str, str]) -> bytes:
    import onnx
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    program = torch.onnx.export(
        module,
        (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_shapes=({0: "N"},),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # its stack traces name this machine's files
    model = program.model_proto
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


@torch.no_grad()
def _difference(content: bytes, module: nn.Module, samples: Tensor) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    gaps = [
        torch.from_numpy(session.run(None, {"image": batch.numpy()})[0]) - module(batch)
        for batch in (samples[:1], samples)
    ]
    return torch.cat(gaps).abs().max().item()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns and logs about its own insides."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
