"""RanPAC and L2P, and the wrappers by which they reach into each library's transformers."""

from copy import deepcopy
from math import log
from pathlib import Path

import pytest
import torch
from pytest import approx
from small import learner, state_of, task
from tiny_backbones import save_timm, save_transformers
from torch.testing import assert_close

from evenhand import SettingsError, check_method, register
from evenhand.extend import (
    AdaptedViT,
    Batch,
    LinearHead,
    Network,
    Outputs,
    Preprocessing,
    PromptedViT,
    Style,
    create_backbone,
    rebuild_backbone,
)
from evenhand.nets.vit import ViT
from evenhand.strategy import Strategy
from evenhand.testing import swatches

TIMM_VIT = "vit_tiny_patch16_224"


def saved(name, folder, **config):
    save = save_timm if name in (TIMM_VIT, "resnet10t") else save_transformers
    save(folder, name, **config)
    return str(folder)


def built_in(depth=1):
    return ViT(Preprocessing(size=8, resize=8), patch=4, depth=depth, heads=1, width=4).eval()


def tokens_of(vit, images):
    patches = vit.embed(images).flatten(2).mT
    return torch.cat([torch.zeros(len(images), 1, 4), patches], dim=1) + vit.positions


def test_an_adapter_starts_at_zero_and_works_beside_the_perceptron():
    vit, images = built_in(), torch.randn(2, 3, 8, 8)
    adapted = AdaptedViT(deepcopy(vit), bottleneck=3).eval()
    assert_close(adapted(images), vit(images))
    (adapter,), (block,), attended = adapted.adapters, vit.layers, []
    torch.nn.init.normal_(adapter.up.weight)
    block.perceptron.register_forward_pre_hook(lambda _, args: attended.append(args[0]))
    tokens = block(tokens_of(vit, images)) + 0.1 * adapter.up(adapter.down(attended[0]).relu())
    assert_close(adapted(images)[0], vit.norm(tokens[:, 0]))


@pytest.mark.parametrize("read_prompts", [False, True])
def test_each_image_gets_the_prompts_of_its_nearest_keys(read_prompts):
    vit, images = built_in(depth=2), 9 * torch.randn(2, 3, 8, 8)
    prompted = PromptedViT(deepcopy(vit), 3, length=2, top_k=1, read_prompts=read_prompts)
    queries = vit(images)[0].detach()
    prompted.keys.data = torch.stack([-queries.sum(dim=0), queries[1], queries[0]])
    torch.nn.init.normal_(prompted.prompts)
    tokens = torch.cat([prompted.prompts[[2, 1]], tokens_of(vit, images)], dim=1)
    tokens = vit.layers[1](vit.layers[0](tokens))
    features, (found,) = prompted(images)
    assert_close(features, vit.norm(tokens[:, :2].mean(dim=1) if read_prompts else tokens[:, 2]))
    assert_close(found.flatten(1), queries)


def test_l2ps_loss_is_its_equation_5_among_the_new_classes():
    strategy = Strategy.create({"spec": "l2p", "method.top_k": 2, "method.lam": 0.5})
    stage = strategy.plan(task((0, 9, 9), boundaries=(1,), unfreeze=0))[-1]
    network = Network(PromptedViT(built_in(), 3, 1, 2), LinearHead(4))
    network.backbone.keys.data = torch.tensor([[3.0, 4, 0, 0], [-1, 0, 0, 0], [0, 2, 0, 0]])
    query = torch.tensor([7.0, 0, 0, 0]).view(1, 4, 1, 1)  # at distances of 0.4, 2 and 1
    outputs = Outputs(torch.tensor([[9.0, 0, 0]]), torch.zeros(1, 4), (query,))
    loss = stage.objective(Batch(network, outputs, torch.tensor([1]), torch.ones(3), n_old=1))
    loss.backward()
    assert loss.item() == approx(log(2) + 0.5 * 1.4)
    assert network.backbone.keys.grad.any(dim=1).tolist() == [True, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dinov2", "vit", "clip", "siglip", "dinov3_vit", TIMM_VIT])
def test_a_wrapper_acts_in_each_library_and_in_its_copies(name, tmp_path):
    inner, images = create_backbone(saved(name, tmp_path), Style()), torch.randn(2, 3, 32, 32)
    plain = inner(images)[0]
    for spec in ("ranpac", "l2p"):
        Strategy.create({"spec": spec}).check_backbone(inner)
    for wrapped in (AdaptedViT(deepcopy(inner), 4), PromptedViT(deepcopy(inner), 3, 2, 2)):
        copy, before = deepcopy(wrapped).eval(), wrapped.eval()(images)[0]
        for key, weight in copy.named_parameters():
            if not key.startswith("inner."):
                torch.nn.init.normal_(weight)
        again = rebuild_backbone(copy.structure(), copy.preprocessing).eval()
        again.load_state_dict(copy.state_dict())
        assert_close(again(images)[0], copy(images)[0])
        assert_close(wrapped(images)[0], before)
        assert not any(copy(images)[0].allclose(other, atol=1e-3) for other in (plain, before))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "name", "settings", "message"),
    [
        ("ranpac", "resnet10t", {}, "method.bottleneck=0"),
        ("ranpac", "swin", {}, "plain vision transformer"),
        ("l2p", "convnext", {}, "plain vision transformer"),
        ("l2p", "beit", {}, "any number of tokens"),
        ("l2p", "vit", {"recipe__features": "stages"}, "recipe.features=last"),
    ],
)
def test_a_backbone_that_cannot_serve_is_refused(spec, name, settings, message, tmp_path):
    given = {"recipe__backbone": saved(name, tmp_path / "net"), "recipe__image_size": 32}
    with pytest.raises(SettingsError, match=message):
        learner(tmp_path / "m", spec, [{0: 2, 1: 2}], **given, **settings)


def test_more_prompts_than_the_pool_has_are_refused(tmp_path):
    with pytest.raises(SettingsError, match="top_k is more than the pool's 3"):
        learner(tmp_path, "l2p", method__pool=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "own", "goes_on"),
    [("ranpac", "adapters.0.up.weight", False), ("l2p", "prompts", True)],
)
def test_the_transformer_stays_frozen_is_saved_once_and_exports(spec, own, goes_on, tmp_path):
    folder = saved("dinov2", tmp_path / "net", num_hidden_layers=1)
    settings = {"recipe__backbone": folder} | ({} if goes_on else {"method__expansion": 64})
    model = learner(tmp_path / "m", spec, [{0: 5, 1: 5}], recipe__image_size=16, **settings)
    model.learn(swatches({2: 5, 3: 5}, 1))
    first, second = (state_of(model, version).model.backbone for version in (1, 2))
    assert_close(second.inner.state_dict(), create_backbone(folder, Style(), 16).state_dict())
    assert first.get_parameter(own).any()
    assert first.get_parameter(own).equal(second.get_parameter(own)) != goes_on
    patches = first.inner.state_dict()["net.embeddings.patch_embeddings.projection.weight"]
    saved_files = (model.path / "tensors").iterdir()
    assert sum(patches.numpy().tobytes() in file.read_bytes() for file in saved_files) == 1
    assert model.export(tmp_path / "m.onnx") < 1e-4
    remains = model.erase(class_name="class 0", dry_run=True).remains[0]
    assert f"stays in the {own.partition('.')[0]}'" in remains
    assert ("head's" in remains) == goes_on  # A solved head is solved again without them.


@pytest.mark.usefixtures("own_registry")
def test_the_guides_adapters_go_on_training_in_later_tasks(tmp_path):
    guide = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
    exec(guide.rpartition("```python")[2].partition("```")[0], found := {})
    register(found["AdapterReplay"])
    given = {"recipe__backbone": saved(TIMM_VIT, tmp_path / "net"), "recipe__image_size": 16}
    model = learner(tmp_path / "m", "adapter-replay", [{0: 3, 1: 3}, {2: 3}], **given)
    first, second = (state_of(model, v).model.backbone.adapters[0].up.weight for v in (1, 2))
    assert first.any()
    assert not first.equal(second)


@pytest.mark.slow
def test_ranpac_with_adapters_passes_the_common_suite(tmp_path):
    settings = {"recipe.backbone": saved(TIMM_VIT, tmp_path), "recipe.image_size": 16}
    check_method("ranpac", settings=settings | {"method.expansion": 64, "recipe.first.epochs": 2})
