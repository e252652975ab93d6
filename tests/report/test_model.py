import pytest
from small import learner, photos

from evenhand import SettingsError
from evenhand.cli.app import app

NAMES = {
    "class 0": "<script>document.write(1)",
    "class 1": '"><img src=x> & 猫',
    "class 2": "w" * 200,
}


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A model that has forgotten its first classes, its evaluation, and the page."""
    home = tmp_path_factory.mktemp("report")
    model = learner(home / "shop", "finetune", recipe__epochs=6)
    for number, counts in enumerate([{0: 20, 1: 20}, {2: 40, 3: 40}]):
        model.learn(photos(home / str(number), counts, number, NAMES))
    test, page = photos(home / "test", {0: 6, 1: 6, 2: 6}, 9, NAMES), home / "page.html"
    app(["evaluate", str(model.path), str(test), "--report", str(page)], standalone_mode=False)
    return model.evaluate(test), page


def test_class_names_are_escaped(reported):
    page = reported[1].read_text("utf-8")
    assert "&lt;script&gt;document.write(1)" in page
    assert "<script" not in page
    assert "<img src=x" not in page


@pytest.mark.parametrize("width", [1100, 380])
def test_in_a_browser_it_shows_classes_confusions_and_versions(reported, browse, width):
    evaluation, page = reported[0], browse(reported[1], width)
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#classes tbody tr").all()]
    assert {row[0]: row[2] for row in rows} == {
        name: f"{evaluation.per_class[name]:.1f}%" for name in NAMES.values()
    }
    worst = evaluation.confusions[0]
    heading = f"{worst.label} taken for {worst.predicted}: {worst.count} of 6"
    assert page.locator("h3").first.inner_text() == heading
    assert page.locator("section").first.locator("img").count() == min(4, worst.count)
    assert "class 3" in page.locator("#untested").inner_text()
    assert page.locator("#versions tbody td:first-child").all_inner_texts() == ["1", "2"]


def test_a_report_never_replaces_another_kind_of_file(tmp_path):
    with pytest.raises(SettingsError, match=r"ends in \.html"):
        app(["evaluate", "shop", "a.csv", "--report", "a.csv"], standalone_mode=False)
