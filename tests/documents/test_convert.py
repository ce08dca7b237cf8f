from typing import Annotated, Any, Literal

import pytest
from msgspec import Meta, Struct

from ariadne_kit.documents import Verbatim, parse_yaml
from ariadne_kit.errors import AriadneError


class Circle(Struct, tag="circle", tag_field="kind"):
    radius: Annotated[float, Meta(gt=0)]


class Square(Struct, tag="square", tag_field="kind"):
    side: int = 1


class Pen(Struct):
    width: int = 1


class Drawing(Struct):
    title: Annotated[str, Meta(min_length=1)] = "untitled"
    version: Verbatim | None = None
    line_count: Annotated[int, Meta(ge=1, le=10)] = 1
    style: Literal["solid", "dashed"] = "solid"
    shapes: tuple[Circle | Square, ...] = ()
    labels: dict[int, str] | None = None
    pen: Pen | None = None
    scale: int | float | bool = 1
    extra: Any = None


def test_a_document_becomes_structs():
    text = """
    lineCount: 1e1
    version: 1.10
    style:
    shapes: [{kind: circle, radius: 2}, {kind: square}]
    labels: {1: a, "2": b}
    scale: 0.5
    extra: {a: [1]}
    """
    assert parse_yaml(text).convert(Drawing) == Drawing(
        line_count=10,
        version="1.10",
        shapes=(Circle(2.0), Square()),
        labels={1: "a", 2: "b"},
        scale=0.5,
        extra={"a": [1]},
    )


@pytest.mark.parametrize(
    ("text", "field", "words"),
    [
        ("line_cuont: 2", "line_cuont", "Did you mean 'line_count'?"),
        ("line-count: 2", "line-count", "Did you mean 'line_count'?"),
        ("width: 2", "width", "indent it under 'pen'"),
        ("lineCount: 11", "lineCount", "a whole number from 1 to 10"),
        ("lineCount: 1.5", "lineCount", "a whole number"),
        ("lineCount: true", "lineCount", "a whole number"),
        ("lineCount: .nan", "lineCount", "a whole number"),
        ("lineCount: 5s", "lineCount", "bare number"),
        ("style: dashd", "style", "Did you mean 'dashed'?"),
        ("title: 5", "title", "in quotes"),
        ("title: ' '", "title", "is empty"),
        ("shapes: {kind: square}", "shapes", "make it a list"),
        ("shapes: [{kind: circel}]", "shapes[0].kind", "Did you mean 'circle'?"),
        ("shapes: [{knd: circle}]", "shapes[0].knd", "Did you mean 'kind'?"),
        ("shapes: [{side: 1}]", "shapes[0].kind", "is missing"),
        ("shapes: [{kind: circle}]", "shapes[0].radius", "is missing"),
        ("shapes: [{kind: circle, radius: .nan}]", "shapes[0].radius", "above 0"),
        ("shapes: [{kind: circle, radius: .inf}]", "shapes[0].radius", "above 0"),
        ("labels: {a: b}", "labels.a", "cannot be a key"),
        ("labels: {1: a, 01: b}", "labels.01", "Duplicate key"),
    ],
)
def test_a_mismatch_names_its_place(text, field, words):
    with pytest.raises(AriadneError) as caught:
        parse_yaml(f"extra: 1\n{text}", source="d.yml", code_prefix="X").convert(Drawing)
    error = caught.value
    assert (error.code, error.source, error.line) == ("X_SCHEMA_INVALID", "d.yml", 2)
    assert error.field == field
    assert words in str(error)


def test_both_spellings_of_a_key_are_a_duplicate():
    with pytest.raises(AriadneError, match="two spellings of one key"):
        parse_yaml("line_count: 1\nlineCount: 2").convert(Drawing)


def test_an_error_cannot_steer_the_terminal():
    with pytest.raises(AriadneError) as caught:
        parse_yaml('"\\e[2J": "\\x9b"').convert(Drawing)
    assert str(caught.value).replace("\n", "").isprintable()
