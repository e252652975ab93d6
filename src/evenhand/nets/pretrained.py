"""What timm's and transformers' networks share, once they serve as backbones."""

import logging
import math
import threading
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from evenhand.config import Preprocessing
from evenhand.errors import EvenhandWarning, SettingsError, warn
from evenhand.nets.backbone import Backbone
from evenhand.nets.pretrained_files import cause, misfits

N_STAGES = 4

# The hooks keep nothing on the network, so copies of it and threads cannot mix up their maps.
_running = threading.local()


def _keep_output(module: nn.Module, inputs: Any, output: Any) -> None:
    if (outputs := getattr(_running, "outputs", None)) is not None:
        outputs.append(output if isinstance(output, Tensor) else output[0])


def _is_index(name: str, tensor: Tensor) -> bool:
    """Positions and masks, which a network computes from its config as it is built."""
    return not tensor.is_floating_point() and not name.endswith("num_batches_tracked")


def _forgive_computed_buffers(
    net: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """Releases of one library differ in which of these they save, and in where they keep them."""
    own = net.state_dict(prefix=prefix)
    buffers = {
        f"{prefix}{path}.{name}" if path else prefix + name: buffer
        for path, module in net.named_modules()
        if not hasattr(module, "running_var")  # A norm's statistics are learned.
        for name, buffer in module.named_buffers(recurse=False)
    }
    computed = {key.rpartition(".")[2] for key in buffers.keys() - own.keys()}
    for key in [key for key in state if key.startswith(prefix) and key not in own]:
        if key.rpartition(".")[2] in computed or _is_index(key, state[key]):
            del state[key]
    state.update({key: own[key] for key in (buffers.keys() & own.keys()) - state.keys()})


class Pretrained(Backbone):
    """Another library's network, tapped at a few stages. It starts blank, in evaluation mode."""

    leading_tokens = 0  # class and register tokens, which stand before the patches
    channels_last = False  # whether the network's own maps are N×h×w×C
    origin: str | None = None  # OWNER/NAME@COMMIT, if its weights came from the Hub

    def __init__(self, net: Any, stages: Sequence[nn.Module], preprocessing: Preprocessing) -> None:
        super().__init__()
        self.net, self.preprocessing = net, preprocessing
        for stage in stages:
            stage.register_forward_hook(_keep_output)
        for module in net.modules():
            for name, buffer in list(module.named_buffers(recurse=False)):
                if _is_index(name, buffer):
                    module.register_buffer(name, buffer, persistent=False)
        net.register_load_state_dict_pre_hook(_forgive_computed_buffers)

    def structure(self) -> dict[str, Any]:
        return {"kind": self.kind} | ({"origin": self.origin} if self.origin else {})

    @classmethod
    def rebuild(cls, structure: Mapping[str, Any], preprocessing: Preprocessing) -> Backbone:
        arguments = {key: value for key, value in structure.items() if key != "origin"}
        backbone = cast(Pretrained, super().rebuild(arguments, preprocessing))
        backbone.origin = structure.get("origin")
        return backbone

    def suited_to(self, weights: Mapping[str, Tensor]) -> "Pretrained":
        """This blank backbone, or one without an optional part that the checkpoint lacks."""
        return self

    @abstractmethod
    def features(self, images: Tensor) -> Tensor:
        """Run the network up to where its classifier would start."""

    def rename(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint's tensors under the names that `net` has for them."""
        return dict(weights)

    def adapt(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The same, and resized where they depend on the image size."""
        return self.rename(weights)

    def forward(self, images: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        outputs: list[Tensor] = []
        _running.outputs = outputs
        try:
            features = self.features(images)
        finally:
            _running.outputs = None
        # A few networks name no stages. Their features stand in, as a map of one pixel.
        return features, tuple(map(self._as_map, outputs)) or (features[:, :, None, None],)

    def _as_map(self, output: Tensor) -> Tensor:
        if output.ndim == 4:
            return output.permute(0, 3, 1, 2) if self.channels_last else output
        patches = output.shape[1] - self.leading_tokens
        side = math.isqrt(patches)
        if side * side != patches:  # CaiT and XCiT add their class token later
            side = math.isqrt(output.shape[1])
        return output[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)

    def measure(self) -> None:
        """Find `width` from one blank image, which also shows that the size works."""
        size = self.preprocessing.size
        try:
            with torch.no_grad():
                self.width = self.eval()(torch.zeros(1, 3, size, size))[0].shape[1]
        except (AssertionError, RuntimeError, ValueError) as error:
            raise SettingsError(
                f"This backbone cannot take RGB images of {size} px: {cause(error)}. "
                "Give another --image-size, or none."
            ) from error
        self.train().eval()  # makes LeViT and its kin forget the biases that they cached

    def fill(self, weights: Mapping[str, Tensor], source: object) -> None:
        """Take every weight from a checkpoint. Those left over, such as a head's, are ignored."""
        own, given = self.net.state_dict(), self.adapt(weights)
        if problems := misfits(own, given):
            raise SettingsError(
                f"The weights of {source} do not fit its architecture. {problems} "
                "Save the whole model again, or choose another backbone."
            )
        self.net.load_state_dict({key: given.get(key, own[key]) for key in own})


def evenly_spaced(blocks: Sequence[nn.Module]) -> list[nn.Module]:
    """A few of `blocks`, the last among them."""
    count = min(N_STAGES, len(blocks))
    return [blocks[len(blocks) * (stage + 1) // count - 1] for stage in range(count)]


@contextmanager
def quietly() -> Iterator[None]:
    """Keep other libraries' logs and warnings off the screen."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
    finally:
        logging.disable(disabled)
    for warning in caught:
        if warning.category is EvenhandWarning:
            warn(str(warning.message))


class _ZeroParameters(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in ("uniform_", "normal_", "kaiming_uniform_", "erfinv_"):
            target = args[0] if args else kwargs["tensor"]
            if isinstance(target, nn.Parameter):
                return nn.init.zeros_(target)
        return func(*args, **kwargs)


@contextmanager
def blank() -> Iterator[None]:
    """Build networks whose weights are about to be loaded: no time or random numbers go on them.

    Unlike on the meta device, buffers that no checkpoint holds still get their values.
    """
    with torch.random.fork_rng(devices=[]), _ZeroParameters():
        yield
