import pytest
from small import SOLVED
from tiny_methods import SMALLER, tiny

from evenhand import check_method
from evenhand.extend import CrossEntropy, Grow, Remember, Replay, Train
from evenhand.methods import METHODS

pytestmark = [pytest.mark.usefixtures("own_registry"), pytest.mark.slow]

# These methods run with plug-ins or optional stages, so that one run checks both.
WITH_MORE = {
    "podnet": ("podnet+cwd+dde", {"dde.neighbours": 2}),
    "er": ("er+mfc+noise", {"recipe.memory_per_class": 30}),
    "wa": ("wa+cce+margin", {}),
    "ucir": ("ucir+ito+even", {}),
    "icarl": ("icarl+balance", {}),
    "eeil": ("eeil+dde", {"method.noise": 0.3, "dde.fit": True, "dde.neighbours": 2}),
    "ridge": ("ridge", {"method.expansion": 64}),
    "pass": ("pass", {"method.lr": 0.01}),  # Its own is too low for so small a network.
    "der": ("der", {"method.balance_steps": 20}),
}
# Holding images back takes as long as training. These have each kind of head and read-out.
HOLDING_BACK = {"neca", "icarl", "ucir", "bic", "der", "pass", *SOLVED, "ranpac"}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_passes_the_common_suite(name):
    spec, settings = WITH_MORE.get(name, (name, SMALLER.get(name, {})))
    if name != "l2p":  # which needs a transformer
        settings = settings | tiny() | {"recipe.first.epochs": 2}
    if name not in HOLDING_BACK:
        settings = settings | {"recipe.hold_back": 0}
    check_method(spec, settings=settings, export=name == "der")


class Hoarder(Replay):
    name = "hoarder"

    def plan(self, task):
        return [Grow(), Train(CrossEntropy(), task.schedule), Remember("random", quota=None)]


class Idler(Replay):
    name = "idler"

    def plan(self, task):
        frozen = task.schedule.but(lr=1e-9)
        return [Grow(), Train(CrossEntropy(), frozen), Remember("random", task.quota)]


@pytest.mark.parametrize(("method", "fault"), [(Hoarder, "task.quota"), (Idler, "colours apart")])
def test_the_suite_finds_a_fault(method, fault):
    with pytest.raises(AssertionError, match=fault):
        check_method(method, settings=tiny())
