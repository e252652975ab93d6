"""A `State` to and from the files of a model's folder."""

from collections.abc import Iterable

import torch
from torch import Tensor

from evenhand.core import State
from evenhand.data.examples import Examples
from evenhand.errors import ModelError
from evenhand.functional.augmentation import centre
from evenhand.nets.network import Network
from evenhand.store.folder import ModelFolder
from evenhand.store.manifest import Contents, StoredExamples, StoredNetwork
from evenhand.store.tensors import decode, encode


def save_state(folder: ModelFolder, state: State) -> Contents:
    """Write the state's files. The backbone and each class's images get their own, to be shared."""
    return Contents(
        classes=state.classes,
        boundaries=state.boundaries,
        preprocessing=state.model.preprocessing,
        networks={name: _save_network(folder, net) for name, net in state.networks.items()},
        readout=state.readout,
        memory=_save_examples(folder, (group for _, group in state.memory.by_class())),
        held_back=_save_examples(folder, (group for _, group in state.held_back.by_class())),
        calibration=_save_examples(folder, (group for _, group in state.calibration.by_class())),
        seen=_save_examples(folder, [state.seen]),
        extras={
            name: folder.write_file(encode({name: value})) for name, value in state.extras.items()
        },
    )


def load_state(folder: ModelFolder, contents: Contents) -> State:
    return State(
        networks={name: load_network(folder, contents, name) for name in contents.networks},
        readout=contents.readout,
        classes=contents.classes,
        boundaries=contents.boundaries,
        memory=_load_examples(folder, contents.memory),
        held_back=_load_examples(folder, contents.held_back),
        calibration=_load_examples(folder, contents.calibration),
        seen=_load_examples(folder, contents.seen),
        extras=_load_tensors(folder, contents.extras.values()),
    )


def load_network(folder: ModelFolder, contents: Contents, name: str) -> Network:
    weights = _load_tensors(folder, contents.networks[name].files)
    assert contents.preprocessing is not None
    try:
        with torch.random.fork_rng([]):  # building draws weights; the caller's stream stays put
            network = Network.rebuild(contents.networks[name].structure, contents.preprocessing)
        network.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"This Evenhand cannot rebuild the network in {folder.path}: {error!r}. "
            "It may come from a later release; upgrade Evenhand."
        ) from error
    return network.eval()


def sample_images(folder: ModelFolder, contents: Contents) -> Tensor:
    """An exemplar of each of a few classes, if there are any, and three images of noise."""
    assert contents.preprocessing is not None
    size, generator = contents.preprocessing.size, torch.Generator().manual_seed(0)
    noise = torch.randint(256, (3, size, size, 3), dtype=torch.uint8, generator=generator)
    kept = [decode(folder.read_file(file))["pixels"][:1] for file in contents.memory.files[:5]]
    return torch.cat([*(centre(image, size) for image in kept), noise])


def _save_network(folder: ModelFolder, network: Network) -> StoredNetwork:
    weights = network.state_dict()
    backbone = {name: weights.pop(name) for name in list(weights) if name.startswith("backbone.")}
    files = [folder.write_file(encode(part)) for part in (backbone, weights)]
    return StoredNetwork(structure=network.structure(), files=files)


def _save_examples(folder: ModelFolder, groups: Iterable[Examples]) -> StoredExamples:
    count, has_pixels, files = 0, False, []
    for group in groups:
        fields = {name: value for name, value in vars(group.loaded()).items() if value is not None}
        files.append(folder.write_file(encode(fields)))
        count, has_pixels = count + len(group), has_pixels or group.pixels is not None
    return StoredExamples(count=count, has_pixels=has_pixels, files=files)


def _load_examples(folder: ModelFolder, stored: StoredExamples) -> Examples:
    return Examples.join([Examples(**decode(folder.read_file(file))) for file in stored.files])


def _load_tensors(folder: ModelFolder, files: Iterable[str]) -> dict[str, Tensor]:
    return {name: t for file in files for name, t in decode(folder.read_file(file)).items()}
