import re
import runpy
import subprocess
import sys

import pytest
from update_docs import ROOT, filled, pages

import evenhand
from evenhand import SettingsError, extend, functional
from evenhand.extend import Recipe
from evenhand.methods import METHODS
from evenhand.plugins import PLUGINS
from evenhand.strategy import Strategy
from evenhand.strategy.spec import method_summaries


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def code(name, language="python"):
    return re.findall(f"```{language}\n(.*?)```", text(name), re.DOTALL)


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)
def test_generated_blocks_are_current_and_links_lead_somewhere(page):
    content = page.read_text(encoding="utf-8")
    assert filled(content) == content, "run `make docs`"
    for target in re.findall(r"\]\((?!http)([^)#]+)", content):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("kind", [*METHODS.values(), *PLUGINS.values()], ids=lambda kind: kind.name)
def test_each_method_has_a_section_with_its_settings(kind):
    section = text("methods.md").partition(f"### `{kind.name}`")[2].partition("\n#")[0]
    assert section
    for name in kind.model_fields.keys() - {"selection", "readout"}:
        assert f"`{name}`" in section


@pytest.mark.slow
def test_the_manual_builds_with_every_public_name_in_its_reference(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--quiet", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    for module in (evenhand, functional, extend):
        page = tmp_path / "reference" / f"{module.__name__.rpartition('.')[2]}.html"
        headings = re.findall(r'<h\d id="[\w.]*\.(\w+)"', page.read_text(encoding="utf-8"))
        assert set(module.__all__) <= set(headings)


def test_each_part_of_the_recipe_is_explained():
    assert [name for name in Recipe.model_fields if f"`{name}" not in text("settings.md")] == []


def test_the_example_of_a_plain_loop_runs_and_cures_the_bias():
    (example,) = code("functional.md")
    calibrated, plain = {}, {}
    exec(example, calibrated)
    exec(example.replace("y, counts)", "y, counts, mu=0)"), plain)
    assert calibrated["old_accuracy"] > plain["old_accuracy"] + 0.1


@pytest.mark.slow
def test_functional_needs_only_torch():
    check = "assert not {'pydantic', 'PIL', 'torchvision', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"import sys, evenhand.functional; {check}"], check=True)


@pytest.fixture
def guide(install, shallow):
    module, test, *_ = code("extending.md")
    site = install("my_methods", module, code("extending.md", "toml")[0])
    (site / "test_mine.py").write_text(test, encoding="utf-8")
    return site


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry", "shallow")
def test_the_guides_read_out_and_column_pass_the_suite():
    exec(code("extending.md")[2], {"__name__": "__main__"})


@pytest.mark.slow
def test_the_guides_method_is_found_through_its_entry_point_and_passes_the_suite(guide):
    strategy = Strategy.create({"spec": "anchor+smooth+ito", "method.strength": 2.0})
    assert (strategy.method.strength, strategy.plugins[0].amount) == (2, 0.1)
    runpy.run_path(str(guide / "test_mine.py"))


def test_a_broken_package_spoils_only_its_own_method(guide):
    (guide / "my_methods.py").write_text("import absent")
    with pytest.raises(SettingsError, match=r"Cannot load anchor.*absent"):
        Strategy.create({"spec": "anchor"})
    assert method_summaries().keys() == {*METHODS, "anchor"}
