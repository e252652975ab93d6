"""The pages of `report`, `evaluate --report` and `learn --report`, in one browser."""

import csv
import json
import shutil
import warnings

import pytest
from benches import RESULTS, evenhand, result, save
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.stats import ttest_rel
from small import photos

from evenhand import SettingsError

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
FLAGS += ["--disable-gpu", "--disable-software-rasterizer"]
MINI = RESULTS / "cifar100-mini"
ODD = "=a|_<img src=x onerror=alert(1)> $\\bad$%"
FIGURES = [
    *("accuracy", "old-new", "matrix", "cost", "confusion"),
    *("head-norms", "mean-logits", "feature-shift", "sharpness"),
]
NAMES = {
    "class 0": "<script>document.write(1)",
    "class 1": '"><img src=x> & 猫',
    "class 2": "w" * 200,
}


@pytest.fixture(scope="module")
def tab():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("it needs Chromium on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser.new_page(viewport={"width": 380, "height": 800})
        browser.close()


@pytest.fixture
def browse(tab):
    """Opens a file at a phone's width, and fails if it fetches anything or logs an error."""
    fetched, logged, own = [], [], ["data:"]
    tab.on("request", lambda each: fetched.append(each.url))
    tab.on("console", lambda message: logged.append(message.text))

    def opened(path):
        own.append(path.as_uri())
        tab.goto(path.as_uri())
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380
        return tab

    yield opened
    assert logged + [url for url in fetched if not url.startswith(tuple(own))] == []


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Of runs with diagnostics and without, and of one with the settings of a paper."""
    out = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        save(out, "wa", result(MINI, "wa", seed))
        save(out, ODD, result(MINI, "fp32/neca", seed))
    save(out, "mnist", result(RESULTS, "neca-mnist-5/neca"))
    first_release = RESULTS.parent / "tests" / "store" / "formats" / "1" / "result.json"
    save(out, "old", json.loads(first_release.read_bytes()))
    with warnings.catch_warnings(action="ignore"):
        evenhand("report", out)
    return out


def rows(folder, name):
    return list(csv.DictReader((folder / "report" / f"{name}.csv").read_text("utf-8").splitlines()))


@pytest.mark.slow
def test_every_table_and_figure_is_a_file_in_which_names_stay_text(folder):
    for name in FIGURES:
        assert (folder / "report" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert len(Image.open(folder / "report" / f"{name}.png").getcolors(2**24)) > 50
    first = rows(folder, "summary")[0]
    assert (first["method"], first["last"], first["last sd"]) == (f"'{ODD}", "51.68", "0.65")
    markdown, latex = ((folder / f"report/summary.{s}").read_text("utf-8") for s in ("md", "tex"))
    assert r"| =a\|\_\<img src=x onerror=alert(1)\> \$\\bad\$% | CNN | 3 | 51.68 ± 0.65" in markdown
    assert r"=a\textbar{}\_\textless{}img" in latex
    assert r"\$\textbackslash{}bad\$\% & CNN & 3 & 51.68 $\pm$ 0.65" in latex
    assert [row["the paper's"] for row in rows(folder, "papers")] == ["98.10", "99.21"]


@pytest.mark.slow
def test_differences_are_paired_by_seed_and_read_out(folder):
    own, best = rows(folder, "paired")
    assert (own["minus"], own["seeds"], own["ahead on"]) == ("wa (CNN)", "3", "3")
    assert best["method"] == "wa (NME)"
    wa = [result(folder, "wa", seed)["readouts"]["nme"]["last"] for seed in range(3)]
    test = ttest_rel(wa, [result(folder, ODD, seed)["last"] for seed in range(3)])
    assert [best["95% from"], best["95% to"]] == [f"{e:.2f}" for e in test.confidence_interval()]


@pytest.mark.slow
def test_in_a_browser_each_page_stands_alone_and_names_are_text(folder, tmp_path, browse):
    page = browse(tmp_path / shutil.copy(folder / "report.html", tmp_path))
    assert page.locator("img").evaluate_all("all => all.map(each => each.id)") == FIGURES
    assert page.locator("#summary td:first-child").all_inner_texts()[0] == ODD
    assert "These runs differ in data" in page.locator(".warning").first.inner_text()
    page = browse(tmp_path / shutil.copy(folder / "papers.html", tmp_path))
    assert page.locator("td", has_text="98.28 / 99.24").count() == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_in_a_browser_they_show_the_figures_and_keep_names_as_text(create, tmp_path, browse):
    model, report = create(), tmp_path / "page.html"
    model.learn(photos(tmp_path / "first", {0: 10, 3: 10}, 0, NAMES))
    second = photos(tmp_path / "second", {1: 10, 2: 10}, 1, NAMES)
    evenhand("learn", model.path, second, "--report", report)
    page, recorded = browse(report), model.info().history[-1].report
    assert page.locator("h2").inner_text() == "Learned 2 new classes"
    assert page.locator("p b").all_inner_texts() == model.classes[2:]
    assert page.locator(".scores strong").all_inner_texts() == [
        f"{recorded[key]:.0f}%" for key in ("old_after", "new_accuracy")
    ]

    test = photos(second, {0: 6}, 9, NAMES)
    photos(test, {2: 5}, 8, {"class 2": NAMES["class 0"]})  # takes the place of five of those
    evenhand("evaluate", model.path, test, "--report", report)
    page, evaluation = browse(report), model.evaluate(test)
    rows = [row.locator("td").all_inner_texts() for row in page.locator("#classes tbody tr").all()]
    assert {row[0]: row[2] for row in rows} == {
        name: f"{evaluation.per_class[name]:.1f}%" for name in NAMES.values()
    }
    heading = f"{NAMES['class 0']} taken for {NAMES['class 2']}: 5 of 6"
    assert page.locator("h3").first.inner_text() == heading
    assert page.locator("section").first.locator("img").count() == 4
    assert "20 images" in page.locator("#learned").inner_text()
    assert "class 3" in page.locator("#untested").inner_text()
    assert page.locator("#versions tbody td:first-child").all_inner_texts() == ["1", "2"]


@pytest.mark.parametrize("verb", ["evaluate", "learn"])
def test_a_report_never_replaces_another_kind_of_file(verb):
    with pytest.raises(SettingsError, match=r"ends in \.html"):
        evenhand(verb, "shop", "a.csv", "--report", "a.csv")
