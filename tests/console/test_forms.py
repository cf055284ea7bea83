"""What a form sends for awkward contracts."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field, JsonValue, create_model

from colonyforge import ColonyError
from colonyforge.console.entered import Entered
from colonyforge.console.forms import Form
from colonyforge.contracts import Contract


class Cat(BaseModel):
    kind: Literal["cat"]
    indoor: bool = True


class Dog(BaseModel):
    kind: Literal["dog"]
    breed: str


class Sum(BaseModel):
    terms: list[Sum | Dog]


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
ODD = ["", " ", "1", 1, "a\r\nb", "是", True, "true"]


def form_of(hint, default=...):
    return Form("in", create_model("Input", x=(hint, default)).model_json_schema())


def typed(form, texts):
    return form.read(Entered({f"in.x{name}": text.split("|") for name, text in texts.items()}))


@pytest.mark.parametrize(
    ("hint", "text", "sent"),
    [
        (Decimal, "12345678901234567.10", "12345678901234567.10"),
        (int | str, "1e5", "1e5"),
        (int | str, "7", 7),
        (int | str, '"7"', "7"),
        (str | list[str], "2024", "2024"),
        (str | list[str], '["a"]', ["a"]),
    ],
)
def test_what_may_be_text_is_not_made_another_value(hint, text, sent):
    assert typed(form_of(hint), {"": text}) == {"x": sent}


@pytest.mark.parametrize(
    ("hint", "default"),
    [
        (int | None, 5),
        (date | None, date(2020, 1, 1)),
        (str | None, "hello"),
        (Literal["s", "m", None], "m"),
        (bool | None, True),
        (bool | None, ...),
        (Pet | None, ...),
    ],
)
def test_an_emptied_field_that_allows_null_is_null_and_not_its_default(hint, default):
    assert typed(form_of(hint, default), {"": ""}) == {"x": None}


@pytest.mark.parametrize(
    ("hint", "default", "value", "widget"),
    [
        *[(Literal[*ODD], ..., value, "choice") for value in ODD],
        (list[Literal[*ODD]], ..., ["", 1, "true"], "choices"),
        (int | None, 5, None, "number"),
        (Dog | None, ..., None, "group"),
        (Pet, ..., {"kind": "dog", "breed": "柴犬"}, "variants"),
        (list[Pet], ..., [{"kind": "cat", "indoor": False}], "list"),
        (dict[str, list[int]], ..., {"甲": [1, 2], "a.b": []}, "entries"),
        (dict[str, dict[str, bool]], ..., {"a": {"b": False}}, "entries"),
        (Sum, ..., {"terms": [{"terms": []}, {"kind": "dog", "breed": "pug"}]}, "group"),
        (JsonValue, ..., {"a": [1.5]}, "json"),
    ],
)
def test_a_form_gives_back_the_value_that_it_shows(hint, default, value, widget):
    form = form_of(hint, default).showing({"x": value})
    assert repr(form.read(form.entered)) == repr({"x": value})
    assert form.field.parts["x"].widget == widget


def test_an_optional_group_is_sent_when_only_a_row_of_its_default_is_edited():
    form = form_of(create_model("Bag", tags=(list[str], ["a"])) | None, None)
    assert form.read(form.entered) == {}
    assert typed(form, {".tags": "0", ".tags.0": "b"}) == {"x": {"tags": ["b"]}}


def test_titled_constants_are_a_menu():
    sizes = [{"const": 1, "title": "Small"}, {"const": 2, "title": "Large"}]
    field = Form("in", {"oneOf": sizes}).field
    assert {field.caption(text): value for text, value in field.choices.items()} == {
        "Small": 1,
        "Large": 2,
    }


def test_a_fault_in_the_chosen_alternative_is_beside_its_own_field():
    form = form_of(Pet)
    value = typed(form, {"": "in.x.2", ".2.kind": "dog"})
    with pytest.raises(ColonyError) as refusal:
        Contract.of(form.field.schema).check(value, "invalid_input", "It")
    form.explain(refusal.value)
    assert form.errors == {"in.x.2.breed": "This is required."}


def test_no_entry_of_a_dictionary_is_silently_lost():
    form = form_of(dict[str, int])
    rows = {".0.name": "a", ".0.value": "1", ".1.name": "a", ".2.value": "3", ".3.name": "b"}
    with pytest.raises(ColonyError):
        typed(form, {"": "0|1|2|3|4"} | rows)
    assert list(form.errors) == ["in.x.1.name", "in.x.2.name", "in.x.3.value"]


@pytest.mark.parametrize("draft", [{}, {"$schema": "http://json-schema.org/draft-07/schema#"}])
def test_an_alternative_may_refer_to_the_whole_contract(draft):
    pair = {"required": ["left"], "properties": {"left": {"$ref": "#"}}}
    leaf = {"required": ["size"], "properties": {"size": {"type": "integer"}}}
    form = Form("in", draft | {"oneOf": [pair, leaf]})
    for value in ({"size": 1}, {"left": {"size": 1}}):
        assert form.read(form.showing(value).entered) == value
