from copy import deepcopy
from dataclasses import dataclass

import pytest
import torch
from small import edit, examples, learner, network, state_of, task
from tiny_methods import tiny

from evenhand import EvenhandWarning, SettingsError, register
from evenhand.extend import (
    MODEL,
    TEACHER,
    Edit,
    Grow,
    LinearHead,
    Plugin,
    State,
    Views,
    rewrite_main,
)
from evenhand.methods.bic.correction import CorrectedHead
from evenhand.plugins.balance.offsets import Balance, CorrectTeacher, FitBalance
from evenhand.strategy import Strategy
from evenhand.testing import swatches

pytestmark = pytest.mark.usefixtures("own_registry")

TASKS = [{0: 20, 1: 20}, {2: 20, 3: 20}, {0: 10, 4: 20}]


@dataclass(frozen=True)
class Idle(Edit):
    def __call__(self, context):
        pass


@pytest.fixture
def biased():
    """A head that calls everything the new class, after the fit."""
    model = network(LinearHead(2, 2), weight=[[1.0, 0], [0, 1]], bias=[0.0, 6])
    state = State({MODEL: model})
    state.calibration = examples([[2, 0], [0, 2]] * 2, [0, 1] * 2)
    assert model.scores(torch.eye(2), "cnn").argmax(dim=1).tolist() == [1, 1]
    edit(FitBalance(spread=0), model, task((0, 9), (1, 0), (1,)), state=state)
    return model


def test_the_fit_undoes_a_bias_in_prediction_and_leaves_the_teachers_logits(biased):
    assert biased.scores(2 * torch.eye(2), "cnn").argmax(dim=1).tolist() == [0, 1]
    assert biased.classify(torch.eye(2)).logits.tolist() == [[1, 6], [0, 7]]


def test_the_next_task_starts_without_it(biased):
    edit(Grow(), biased, task((0, 0, 9), (1, 1, 0), (1, 2)))
    assert biased.scores(torch.eye(2), "cnn")[:, :2].tolist() == [[1, 6], [0, 7]]


@pytest.mark.parametrize("alpha", [None, 0.5])
def test_with_teach_the_teacher_orders_the_classes_as_prediction_did(biased, alpha):
    if alpha:  # BiC's head scales the bias too
        rows, biased.head = biased.head.state_dict(), CorrectedHead(2, 2)
        biased.head.load_state_dict(rows | {"settled": torch.tensor([[1, 0], [alpha, 0]])}, False)
    teacher, features = deepcopy(biased), torch.randn(50, 2)
    state = State({MODEL: biased, TEACHER: teacher})
    edit(CorrectTeacher(), biased, task((0, 0, 9), (1, 1, 0), (1, 2)), state=state)
    taught = biased.balance.scales[0] * teacher.classify(features).logits
    torch.testing.assert_close(taught, biased.scores(features, "cnn"))
    assert biased.head.bias.tolist() == [0, 6]


@pytest.mark.slow
@pytest.mark.parametrize(("host", "taught"), [("neca", True), ("ucir", False), ("ridge", False)])
def test_teach_changes_only_a_host_that_distils_a_linear_head(host, taught, tmp_path):
    @register
    class Waiting(Plugin):
        """An idle edit in the place of `teach`'s, so that the stages keep their seeds."""

        name = "waiting"

        def rewrite(self, plan, task):
            return plan if task.first else [Idle(), *plan]

    def offsets(spec, **settings):
        model = learner(tmp_path / spec, spec, TASKS, **tiny(), **settings)
        return state_of(model).model.balance.offsets

    found = offsets(f"{host}+balance", balance__teach=True)
    assert found.equal(offsets(f"{host}+waiting+balance")) != taught


def test_its_images_are_never_trained_or_judged_on_and_count_against_the_memory(tmp_path):
    shown = set()

    @dataclass(frozen=True)
    class Watched(Views):
        def change(self, given, augment):
            shown.update(image.numpy().tobytes() for image in given.inputs)
            return given

    @register
    class Watching(Plugin):
        name = "watching"

        def rewrite(self, plan, task):
            return rewrite_main(plan, lambda main: main.but(views=Watched()))

    settings = {"recipe.memory": 25, "recipe.hold_back": 2, **tiny()}
    model = learner(tmp_path, "er+watching+balance", TASKS, **settings)
    state = state_of(model)
    kept, exemplars = (
        {image.numpy().tobytes() for image in each.loaded().pixels}
        for each in (state.calibration, state.memory)
    )
    assert exemplars <= shown
    assert not kept & shown
    assert not torch.isin(state.calibration.ids, state.held_back.ids).any()
    assert (state.calibration.counts(5).tolist(), len(state.memory)) == ([2] * 5, 15)


def test_a_method_that_keeps_no_images_keeps_their_features(tmp_path):
    model = learner(tmp_path, "ridge+balance", TASKS[:2], **tiny())
    assert (model.info().calibration, model.info().holds_images) == (8, False)
    assert state_of(model).model.get(Balance) is not None


@pytest.mark.parametrize(("spec", "memory"), [("er+balance", 4), ("lwf+balance", 3)])
def test_a_memory_with_no_room_for_it_is_refused(tmp_path, spec, memory):
    with pytest.raises(SettingsError, match="Raise --memory"):
        learner(tmp_path, spec, recipe__memory=memory, **tiny()).learn(swatches(TASKS[0], 0))


def test_it_is_fitted_last_wherever_it_is_named():
    strategy = Strategy.create({"spec": "ucir+balance+dde", "dde.fit": True})
    assert isinstance(strategy.plan(task((0, 9), (4, 0), (1,)))[-1], FitBalance)


def test_it_may_take_any_share_of_the_memory_and_leaves_joint_alone():
    many = Strategy.create({"spec": "er+balance", "balance.per_class": 30})
    assert many.task((), (99, 99), (0, 0)).quota == 10
    joint = Strategy.create({"spec": "joint+balance", "recipe.memory": 2})
    assert isinstance(joint.plan(joint.task((), (99, 99), (0, 0)))[-1], FitBalance)


def test_new_classes_too_small_to_spare_an_image_get_a_warning(tmp_path):
    with pytest.warns(EvenhandWarning, match="too few images"):
        model = learner(tmp_path, "er+balance", [TASKS[0], {2: 4}], **tiny())
    assert not state_of(model).model.balance.offsets.any()
