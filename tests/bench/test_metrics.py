from pytest import approx

from evenhand import Evaluation
from evenhand.bench.metrics import gap, measures


def test_measures_by_hand():
    sizes = {"a": 10, "b": 10, "c": 20}
    rows = [{"a": 8}, {"a": 9, "b": 10}, {"a": 5, "b": 7, "c": 20}]
    evaluations = [Evaluation({name: sizes[name] for name in row}, row) for row in rows]
    found = measures(evaluations, [["a"], ["b"], ["c"]])
    assert found["matrix"] == [[80], [90, 100], [50, 70, 100]]
    assert (found["accuracy"], found["average"]) == ([80, 95, 80], 85)
    assert (found["old"], found["new"]) == (60, 100)
    assert (found["forgetting"], found["backward_transfer"]) == (35, -30)


def test_the_gap_is_that_of_necas_table_7():
    old, new = [85.0, 70.9, 63.5, 58.4, 53.7], [81.1, 77.1, 72.4, 62.1, 63.5]
    every = [[value for even in row for value in (0, even)] for row in (old, new)]
    assert gap(*every) == approx(6.50)
