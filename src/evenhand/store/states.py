"""A `State` to and from the files of a model's folder."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import torch
from torch import Tensor, nn

from evenhand.core import State
from evenhand.core.class_table import ClassTable
from evenhand.core.image_table import ImageTable
from evenhand.core.statistics import Statistics
from evenhand.data.examples import Examples
from evenhand.errors import ModelError, SettingsError
from evenhand.functional.augmentation import centre
from evenhand.nets.backbone import Backbone
from evenhand.nets.kinds import BACKBONES, MODULES
from evenhand.nets.network import Network, describe, rebuild_module
from evenhand.nets.per_class import PerClassModule
from evenhand.nets.wrapped_vit import WrappedViT
from evenhand.store import rows, upgrade
from evenhand.store.folder import ModelFolder
from evenhand.store.listing import arrivals
from evenhand.store.manifest import Contents, Manifest, StoredExamples, StoredNetwork
from evenhand.store.tensors import decode, encode


def save_state(folder: ModelFolder, state: State, instead_of: Manifest | None = None) -> Contents:
    """Write those of the state's files that the folder lacks, for the next version by default."""
    statistics = state.statistics
    earlier = instead_of or (folder.manifest() if folder.exists() else None)
    contents = Contents(
        preprocessing=state.model.preprocessing,
        former_preprocessing=state.former_preprocessing,
        left_in_sums=state.left_in_sums,
        networks={name: _save_network(folder, net) for name, net in state.networks.items()},
        readout=state.readout,
        statistics=[
            _save_module(folder, module, state.model.backbone.width)
            for module in statistics.modules.values()
        ],
        extras={name: folder.write_file(encode({name: t})) for name, t in statistics.loose.items()},
    )
    return with_images(folder, with_classes(contents, state.class_table), state.images, earlier)


def load_state(folder: ModelFolder, contents: Contents) -> State:
    """Pixels stay on disk until they are asked for."""
    state = State(
        networks={name: load_network(folder, contents, name) for name in contents.networks},
        readout=contents.readout,
        class_table=class_table(contents),
        images=load_images(folder, contents),
        former_preprocessing=contents.former_preprocessing,
        left_in_sums=contents.left_in_sums,
    )
    extras, n_classes = load_tensors(folder, contents.extras.values()), len(contents.classes)
    state.statistics = Statistics(n_classes=n_classes, loose=extras)
    for stored in contents.statistics:
        with _rebuilding(folder, stored):
            module = rebuild_module(stored.structure, state.model.backbone.width)
            module.load_state_dict(load_tensors(folder, stored.files))
        state.statistics.modules[module.kind] = module
    upgrade.statistics(state, contents)
    return state


def load_network(folder: ModelFolder, contents: Contents, name: str) -> Network:
    stored = contents.networks[name]
    structure, weights = stored.structure, load_tensors(folder, stored.files)
    assert contents.preprocessing is not None
    with _rebuilding(folder, stored):
        if contents.format == 1:
            structure, weights = upgrade.network(structure, weights)
        network = Network.rebuild(structure, contents.preprocessing)
        network.load_state_dict(weights)
    return network.eval()


def sample_images(folder: ModelFolder, contents: Contents) -> Tensor:
    """An exemplar of each of a few classes, if there are any, and three images of noise."""
    assert contents.preprocessing is not None
    size, generator = contents.preprocessing.size, torch.Generator().manual_seed(0)
    noise = torch.randint(256, (3, size, size, 3), dtype=torch.uint8, generator=generator)
    with suppress(ModelError):  # a model whose images are damaged can still predict
        if (memory := load_images(folder, contents)["exemplar"]).pixels is not None:
            firsts = torch.stack([rows[0] for _, rows in memory.rows_by_class()])[:5]
            return torch.cat([centre(memory.pixels[firsts], size), noise])
    return noise


def class_table(contents: Contents) -> ClassTable:
    ids, former = contents.class_ids or None, contents.former_names
    return ClassTable.of(contents.classes, contents.boundaries, ids, contents.next_class_id, former)


def with_classes(contents: Contents, table: ClassTable) -> Contents:
    return contents.model_copy(
        update={
            "classes": table.names,
            "class_ids": table.ids,
            "next_class_id": table.next_id,
            "former_names": table.former,
            "boundaries": table.boundaries,
        }
    )


def with_images(
    folder: ModelFolder, contents: Contents, images: ImageTable, earlier: Manifest | None
) -> Contents:
    """Those that the version `earlier` lacks come with the next version."""
    known, new = arrivals(folder, earlier) if earlier else {}, folder.pointer().next_version
    stored = earlier.contents.images if earlier else None
    return contents.model_copy(
        update={
            "images": rows.save_images(
                folder, images, contents.class_ids, stored, lambda id_: known.get(id_, new)
            ),
            "memory": summary(images["exemplar"]),
            "held_back": summary(images["held back"]),
            "calibration": summary(images["calibration"]),
            "validation": summary(images["validation"]),
            "features_only": summary(images["features only"]),
            "seen": summary(images.all()),
        }
    )


def load_images(folder: ModelFolder, contents: Contents) -> ImageTable:
    if contents.format == 1:
        return upgrade.images(folder, contents)
    assert contents.images is not None
    return rows.load_images(folder, contents.images, contents.class_ids)


def _save_network(folder: ModelFolder, network: Network) -> StoredNetwork:
    """The backbone gets a file of its own, which versions can share."""
    weights, structure, packages = network.state_dict(), network.structure(), _packages(network)
    backbone = {name: weights.pop(name) for name in list(weights) if name.startswith("backbone.")}
    with _trying("network"):
        twin = Network.around(network.backbone, structure)
        del twin.backbone
        twin.load_state_dict(weights)
    parts = [backbone, weights]
    if isinstance(network.backbone, WrappedViT):  # so new prompts do not save the transformer again
        inner = [name for name in backbone if name.startswith("backbone.inner.")]
        parts.append({name: backbone.pop(name) for name in inner})
    files = [folder.write_file(encode(part)) for part in parts]
    return StoredNetwork(structure=structure, files=files, packages=packages)


def _save_module(folder: ModelFolder, module: PerClassModule, width: int) -> StoredNetwork:
    weights, structure, packages = module.state_dict(), describe(module), _packages(module)
    if packages:
        with _trying(type(module).__name__):
            rebuild_module(structure, width).load_state_dict(weights)
    files = [folder.write_file(encode(weights))]
    return StoredNetwork(structure=structure, files=files, packages=packages)


def _packages(root: nn.Module) -> dict[str, str]:
    """The package that brings each kind of module within `root` that is not ours."""
    found = {}
    for module in root.modules():
        if isinstance(module, PerClassModule | Backbone):
            registry = BACKBONES if isinstance(module, Backbone) else MODULES
            if (kind := getattr(module, "kind", None)) in registry and kind not in registry.own:
                found[str(kind)] = registry.package(str(kind))
            elif kind is not None and kind not in registry:
                raise SettingsError(
                    f"Nothing was saved, since a model with a {type(module).__name__} could not be "
                    f"opened again. Register its class, in the entry points {registry.group!r}."
                )
    return found


@contextmanager
def _trying(what: str) -> Iterator[None]:
    """A rehearsal of loading, so that no version is saved that would not open."""
    try:
        with torch.random.fork_rng([]):
            yield
    except (KeyError, TypeError, RuntimeError) as error:
        raise SettingsError(
            f"Nothing was saved, since the {what} could not be opened again: {error!r}. Keep each "
            "tensor in a PerClassModule whose `structure` gives its constructor's arguments."
        ) from error


@contextmanager
def _rebuilding(folder: ModelFolder, stored: StoredNetwork) -> Iterator[None]:
    _require_installed(folder, stored.packages)
    try:
        with torch.random.fork_rng([]):  # building draws weights; the caller's stream stays put
            yield
    except (KeyError, TypeError, RuntimeError) as error:
        raise ModelError(
            f"This Evenhand cannot rebuild the network in {folder.path}: {error!r}. "
            "It may come from a later release; upgrade Evenhand."
        ) from error


def _require_installed(folder: ModelFolder, packages: Mapping[str, str]) -> None:
    for kind, package in packages.items():
        if kind not in MODULES and kind not in BACKBONES:
            raise ModelError(
                f"{folder.path} needs {kind!r} from the package {package}. Install that package, "
                "or import it first if it registers its classes when it is imported."
            )


def summary(examples: Examples) -> StoredExamples:
    tensors = [examples.labels, examples.ids, *(each.values for each in examples.columns.values())]
    size = sum(tensor.nbytes for tensor in [*tensors, examples.features] if tensor is not None)
    if examples.pixels is not None:
        size += len(examples) * examples.pixels[torch.arange(0)].shape[1:].numel()
    has_pixels = len(examples) > 0 and examples.pixels is not None
    return StoredExamples(count=len(examples), has_pixels=has_pixels, nbytes=size)


def load_tensors(folder: ModelFolder, files: Iterable[str]) -> dict[str, Tensor]:
    return {name: t for file in files for name, t in decode(folder.read_file(file)).items()}
