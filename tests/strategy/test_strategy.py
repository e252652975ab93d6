import pytest

from evenhand import EvenhandWarning, SettingsError
from evenhand.config import Recipe, Schedule
from evenhand.config.overrides import parse_assignments
from evenhand.core import Train
from evenhand.nets.backbone import Style
from evenhand.nets.backbones import create_backbone
from evenhand.strategy import Strategy


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spec": "nekka"}, "Did you mean 'neca'"),
        ({"spec": "ucir+itto"}, "Did you mean 'ito'"),
        ({"spec": "ito"}, "Put a method first"),
        ({"spec": "ucir+wa"}, "two methods"),
        ({"spec": "ucir+ito+fc"}, "fc twice"),
        ({"spec": "lwf+ito"}, "keeps none. Use the plug-in wc alone"),
        ({"spec": "icarl+fc", "method.loss": "sigmoid"}, "loss has none"),
        ({"spec": "er+wc+noise"}, "Keep one"),
        ({"spec": "ridge+wc"}, "no training stage for wc"),
        ({"spec": "ucir+cwd"}, "backbone is frozen"),
        ({"method.muu": 1}, "Did you mean 'method.mu'"),
        ({"wc.rho": 0.1}, "The method is lda"),
        ({"method.mu": "high"}, "Bad method.mu = 'high'"),
        ({"recipe.epochs": True}, "Bad recipe.epochs"),
        ({"recipe.epochs": 0}, "greater than 0"),
        ({"recipe.lr": float("nan")}, "Bad recipe.lr"),
        ({"recipe.memory": 9, "recipe.memory_per_class": 9}, "one of memory and"),
        ({"method.decay": "linear"}, "needs method.horizon"),
        ({"recipe.unfreeze": "two"}, "Bad recipe.unfreeze = 'two'.* integer, or 'all'"),
        ({"method": "ridge"}, "the method is `spec`"),
        ({"spec": "pass+margin"}, "has none"),
        ({"seed": -1}, "Bad seed"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(settings, message):
    with pytest.raises(SettingsError, match=message):
        Strategy.create(settings)


@pytest.mark.parametrize(
    ("spec", "doubt"), [("neca+fc", "corrected twice"), ("ssil+fc", "cancels")]
)
def test_a_doubtful_pair_warns(spec, doubt):
    with pytest.warns(EvenhandWarning, match=doubt):
        Strategy.create({"spec": spec})


def test_settings_survive_being_saved():
    strategy = Strategy.create({"spec": "podnet+ito", "wc.rho": 0.1, "recipe.first.epochs": 3})
    assert Strategy.restore(strategy.settings()) == strategy


@pytest.mark.parametrize("change", [{"spec": "er"}, {"recipe.backbone": "resnet14"}])
def test_what_shapes_a_model_cannot_change(change):
    with pytest.raises(SettingsError, match="was fixed as"):
        Strategy.create().updated(change)


def test_set_reads_toml_values_and_bare_words():
    given = parse_assignments(["a.b=1.5", "a.c = [1, 2]", "a.d=cosine", "a.e=none"])
    assert given == {"a.b": 1.5, "a.c": [1, 2], "a.d": "cosine", "a.e": None}
    typed = parse_assignments(["a=.01", "b=False", "c=[crop, flip]", "d=./net"])
    assert typed == {"a": 0.01, "b": False, "c": ["crop", "flip"], "d": "./net"}


def test_another_optimiser_does_not_get_adamws_decay():
    assert Strategy.create({"recipe.optimiser": "sgd"}).recipe.weight_decay == 5e-4
    with pytest.raises(SettingsError, match="suits adamw and muon"):
        Strategy.create({"spec": "neca"}).updated({"recipe.optimiser": "sgd"})


def test_muon_gets_its_own_rates_from_scratch_and_pass_keeps_its_decay_decoupled():
    muon = Strategy.create({"spec": "pass", "recipe.backbone": "wide", "recipe.optimiser": "muon"})
    assert (muon.recipe.lr, muon.recipe.weight_decay) == (0.01, 0.1)
    plan = muon.plan(muon.task((), (9, 9), (0, 0)))
    assert [stage.schedule.optimiser for stage in plan if isinstance(stage, Train)] == ["adamw"]


def test_the_whole_schedule_scales_with_the_epochs():
    recipe = Recipe(epochs=100, decay="step", milestones=(50, 80), first={"epochs": 200})
    short = recipe.updated({"epochs": 10}, "recipe")
    assert (short.milestones, short.schedule(first_task=True).milestones) == ((5, 8), (10, 16))


def test_learning_rates_by_hand():
    steps = Schedule(lr=1, decay="step", milestones=(2, 4))
    assert [steps.lr_at(epoch) for epoch in (1.9, 2, 4)] == pytest.approx([1, 0.1, 0.01])
    cosine = Schedule(lr=1, epochs=10, warmup=2)
    assert [cosine.lr_at(epoch) for epoch in (1, 2, 6, 10)] == pytest.approx([0.5, 1, 0.5, 0])


@pytest.mark.parametrize(
    ("built", "given", "scale"), [("resnet14", None, 0.1), ("vit-m", None, 0.005), ("vit-m", 2, 2)]
)
def test_the_backbones_rate_follows_its_kind_unless_it_is_set(built, given, scale):
    strategy = Strategy.create({"recipe.backbone_lr_scale": given} if given else {})
    assert (
        strategy.with_backbone_defaults(
            create_backbone(built, Style(), 32)
        ).recipe.backbone_lr_scale
        == scale
    )
