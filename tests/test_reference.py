"""The public interface is documented in full, and the reference pages show it as it is."""

import inspect
import re
from pathlib import Path

import pytest

from docs.reference import generate

PUBLIC = dict(generate.public_objects())


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_each_argument_and_its_return(name):
    thing = PUBLIC[name]
    sections = generate.sections(thing)
    assert sections[""], "It has no docstring."
    entries = generate.ENTRY.findall(sections.get("Args", ""))
    documented = {each.lstrip("*") for names, _ in entries for each in names.split(", ")}
    arguments = {parameter.name for parameter in generate.parameters(thing)}
    assert not arguments - documented, "These arguments are not under `Args:`."
    if inspect.isroutine(thing):
        assert not documented - arguments, "These are under `Args:`, but are no arguments."
        if inspect.signature(thing).return_annotation not in (None, "None"):
            assert "Returns" in sections or re.match("Return ", sections[""]), (
                "It does not say what it returns."
            )


@pytest.mark.parametrize(
    "name", ["CausalNetClassifier", "CausalNetRegressor", "load_model", "minimize", "run"]
)
def test_a_main_entry_point_has_an_example(name):
    assert ">>> " in generate.docstring(PUBLIC[f"evo.{name}"])  # tests/test_doctests.py runs it


def test_every_setting_has_a_description():
    tables = dict(generate.settings())
    assert "model.max_parents" in [key for key, *_ in tables["Family `interventions`, preset `default`"]]
    assert not [(title, key) for title in tables for key, *_, description in tables[title] if not description]


@pytest.mark.slow
@pytest.mark.parametrize("file", generate.PAGES)
def test_the_reference_is_current(file):
    stored = Path(generate.__file__).with_name(file).read_text(encoding="utf-8")
    assert stored == generate.PAGES[file](), "Run `make reference`."
