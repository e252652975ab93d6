"""Classes that are added, renamed, removed and merged, in every owner at once."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small import examples, learner, network

from evenhand import DataError, SettingsError
from evenhand.core.class_table import ClassTable
from evenhand.core.image_table import ImageTable
from evenhand.extend import MODEL, ClassMap, CosineHead, LinearHead, State
from evenhand.testing import swatches

TABLE = ClassTable().add(["a", "b"]).end_task().add(["c", "d"]).end_task()


def test_a_merged_class_takes_the_place_id_and_task_of_the_earliest():
    table, targets = TABLE.merge(["d", "b"], into="x")
    assert (table.names, table.ids, table.boundaries) == (("a", "x", "c"), (0, 1, 2), (2, 3))
    assert targets == [0, 1, 2, 1]


def test_an_id_outlasts_a_new_name_and_is_never_used_again():
    table, targets = TABLE.rename("c", "z").remove(["a", "d"])
    assert (targets, table.boundaries) == ([-1, 0, 1, -1], (1, 2))
    assert table.add(["d"]).rows == ((1, "b", 1, ()), (2, "z", 2, ((2, "c"),)), (4, "d", 3, ()))
    assert table.renamed == {"c": "z"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: TABLE.rename("a", "b"), "already a class 'b'"),
        (lambda: TABLE.add(["a"]), "already a class 'a'"),
        (lambda: TABLE.remove(["e"]), "Unknown class 'e'"),
    ],
)
def test_a_name_must_be_known_or_free(change, message):
    with pytest.raises(DataError, match=message):
        change()


@pytest.mark.slow
@given(st.lists(st.integers(-1, 3), min_size=1, max_size=8))
def test_sums_and_means_agree_with_a_plain_loop(drawn):
    order = list(dict.fromkeys(each for each in drawn if each >= 0))
    targets = torch.tensor([order.index(each) if each >= 0 else -1 for each in drawn])
    weights, rows = torch.randint(1, 9, (len(drawn),)), torch.randn(len(drawn), 2)
    classes = ClassMap(targets, weights)
    assert len(classes.sum(rows)) == len(classes.mean(rows)) == len(order)
    for target in range(len(order)):
        own, shares = rows[targets == target], weights[targets == target].float()
        torch.testing.assert_close(classes.sum(rows)[target], own.sum(dim=0))
        torch.testing.assert_close(classes.mean(rows)[target], shares @ own / shares.sum())


def test_a_cosine_head_keeps_its_old_rows_apart():
    head = network(CosineHead(1, old=2, new=2), 1, old=[[[1.0]], [[2]]], new=[[[3.0]], [[6]]]).head
    head.regroup(ClassMap(torch.tensor([-1, 0, 1, 0]), torch.tensor([1, 3, 1, 1])))
    assert (head.old.tolist(), head.new.tolist()) == ([[[3]]], [[[3]]])


def test_an_image_has_one_role_and_stays_seen_when_it_loses_it():
    given = examples([[0], [1], [2]], [0, 0, 1])
    table = ImageTable().add(given).assign("exemplar", given[:2]).assign("exemplar", given[1:])
    assert table["seen"].ids.tolist() == given.ids[:1].tolist()
    assert (len(table.add(given).all()), table["seen"].features) == (3, None)


def test_merged_exemplars_alternate_and_their_logits_follow():
    memory = examples([[0], [1], [2], [3], [4]], [0, 0, 1, 2, 2])
    memory = memory.with_column("logits", torch.tensor([[2.0, 5, 4]] * 5), per_class=True)
    state = State({MODEL: network(LinearHead(1, 3), 1)}, class_table=ClassTable.of("abc", [3]))
    state.memory = memory
    state.merge_classes(["a", "c"], into="a")
    assert state.memory.features.flatten().tolist() == [0, 3, 1, 4, 2]
    assert state.memory.labels.tolist() == [0, 0, 0, 0, 1]
    assert state.memory.column("logits")[0].tolist() == [3, 5]


def test_a_tensor_with_no_owner_stops_the_change_before_it_starts():
    state = State({MODEL: network(LinearHead(2, 2))}, class_table=ClassTable.of("ab", [2]))
    state.extras["mine"] = torch.zeros(2)
    with pytest.raises(SettingsError, match="keeps mine"):
        state.remove_classes(["a"])
    assert (state.classes, state.model.n_classes) == (("a", "b"), 2)


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["bic", "podnet+dde", "pass"])
def test_a_removal_leaves_the_other_classes_in_order_and_the_model_goes_on(spec, tmp_path, shallow):
    model = learner(tmp_path, spec, [{0: 10, 1: 10}, {2: 10, 3: 10}], recipe__unfreeze=0)

    def ranks():
        found = model.predict(swatches(dict.fromkeys(range(4), 2), 9)[0], top=4)
        return [[name for name, _ in each.top if name != "class 1"] for each in found]

    before = ranks()
    model.remove("class 1")
    assert ranks() == before
    assert model.learn(swatches({1: 10}, 0)).new_classes == ("class 1",)
