"""GPUs are stood in for, since these are the faults of machines that few have at hand."""

from contextlib import ExitStack

import pytest
import torch
import torch.nn.functional as F
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from small import Pixels, stills
from tiny_backbones import save_timm, save_transformers

from evenhand import EvenhandWarning, Learner, SettingsError, register
from evenhand.config import Runtime
from evenhand.engine import Hardware, inference
from evenhand.engine.cpu_kernels import MOST_TOKENS, OneDnn
from evenhand.extend import LinearHead, Network, Style, create_backbone

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def gpu(monkeypatch):
    """One that is listed, and has no kernels unless `gpu` is cleared."""
    faults, ones = ["CUDA error: no kernel image is available\nCompile with ..."], torch.ones

    def on_gpu(*size, device):
        if faults:
            raise RuntimeError(faults[0])
        return ones(*size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "ones", on_gpu)
    return faults


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(gpu):
    with pytest.warns(EvenhandWarning, match=r"no kernel image is available\), so the CPU"):
        assert Hardware.for_prediction(Runtime()).device.type == "cpu"
    gpu.clear()
    assert Hardware.for_prediction(Runtime()).device == torch.device("cuda:0")


def test_it_is_refused_if_it_was_asked_for(gpu):
    with pytest.raises(SettingsError, match=r"no kernel image.*--device cpu"):
        Learner("unused", device="cuda")


def test_a_macs_gpu_is_refused_by_name():
    with pytest.raises(SettingsError, match="does not use a Mac's GPU"):
        Learner("unused", device="mps")


def test_convolutions_are_true_fp32_until_the_last_thread_is_done():
    cudnn, gpu = torch.backends.cudnn, Hardware(torch.device("cuda:0"), "fp32")
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(gpu.without_tf32())
        second.enter_context(gpu.without_tf32())
        first.close()
        # The older flag cannot be read, as an export does, while the newer ones contradict it.
        assert (cudnn.allow_tf32, cudnn.conv.fp32_precision) == (False, "ieee")
    assert (cudnn.allow_tf32, cudnn.conv.fp32_precision) == (True, "tf32")


def test_a_callers_own_mix_of_precisions_comes_back(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn.rnn, "fp32_precision", "ieee")
    with Hardware(torch.device("cuda:0"), "fp32").without_tf32():
        assert not cudnn.allow_tf32
    assert (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision) == ("tf32", "ieee")


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        torch.OutOfMemoryError("CUDA out of memory"),
        Fail("[ONNXRuntimeError] : 1 : FAIL : Failed to allocate memory for requested buffer"),
    ],
)
def test_running_out_of_memory_names_the_batch_size(create, error):
    @register
    class Hungry(Pixels):
        kind = "hungry"

        def forward(self, images):
            if len(images) > 4:
                raise error
            return super().forward(images)

    model = create(settings={"recipe.backbone": "hungry"})
    with pytest.raises(SettingsError, match=r"ran out of memory.*recipe\.batch_size"):
        model.learn(stills([0, 1], 0))
    assert model.learn(stills([0, 1], 0), settings={"recipe.batch_size": 4}).version == 1


@needs_onednn
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.05)])
@pytest.mark.parametrize("kind", ["dinov2", "convnext_atto", "swin_tiny_patch4_window7_224"])
def test_faster_kernels_change_only_the_rounding(kind, precision, tolerance, tmp_path, monkeypatch):
    (save_transformers if kind == "dinov2" else save_timm)(tmp_path, kind)
    network = Network(create_backbone(str(tmp_path), Style()), LinearHead(16))
    seeded = torch.Generator().manual_seed(0)
    pixels = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8, generator=seeded)
    monkeypatch.setattr(inference, "fastest_kernels", lambda _: OneDnn())
    features = inference.embed(network, pixels, Hardware(torch.device("cpu"), precision), int)
    expected = network.backbone(network.normalise(pixels))[0]
    torch.testing.assert_close(features, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("tokens", "options", "fused"),
    [
        (5, {}, False),
        (5, {"scale": 0.1, "attn_mask": None, "dropout_p": 0.0, "is_causal": False}, False),
        (5, {"is_causal": True}, True),
        (5, {"attn_mask": torch.eye(5, dtype=torch.bool)}, True),
        (MOST_TOKENS + 1, {}, True),
    ],
)
def test_only_plain_attention_is_replaced(tokens, options, fused):
    inputs = torch.randn(3, 1, 2, tokens, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    with torch.no_grad(), OneDnn():
        found = F.scaled_dot_product_attention(*inputs, **options)
    expected = F.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(found, expected, atol=0.03, rtol=0)
    assert found.equal(expected) == fused


@pytest.mark.parametrize("scale", [None, 0.2])
def test_attention_that_trains_in_bf16_has_the_gradients_of_fp32(scale):
    """The scores are large, as a pretrained transformer's are, so rounding them would show."""
    seeded = torch.Generator().manual_seed(0)
    inputs = (4 * torch.randn(3, 1, 2, 9, 8, generator=seeded)).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16), OneDnn():
        found = F.scaled_dot_product_attention(*inputs, scale=scale)
    expected = F.scaled_dot_product_attention(*inputs.float(), scale=scale).bfloat16()
    assert found.equal(expected)
    ours, exact = (
        torch.autograd.grad(each.square().sum(), inputs)[0] for each in (found, expected)
    )
    assert ours.equal(exact)
