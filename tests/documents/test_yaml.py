import json
import math

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from ariadne_kit.documents import builder, parse_yaml, read_yaml, yaml as _yaml
from ariadne_kit.errors import AriadneError


@pytest.fixture(autouse=True, params=["c", "pure"])
def parser(request, monkeypatch):
    if request.param == "pure":
        monkeypatch.setattr(_yaml, "_FAST_PARSER", None)


def refusal(content):
    with pytest.raises(AriadneError) as caught:
        parse_yaml(content, source="a.yml", code_prefix="TASK")
    assert (caught.value.code, caught.value.source) == ("TASK_YAML_INVALID", "a.yml")
    assert caught.value.correction
    return caught.value


def test_scalars_follow_yaml_1_2():
    text = "[no, on, 2024-01-31, 1:30, 1_000, 010, 0o10, 0x1f, 1e-3, -.inf, True, ~, '5', !!str 5]"
    expected = ["no", "on", "2024-01-31", "1:30", "1_000", 10, 8, 31, 0.001, -math.inf, True, None]
    assert repr(parse_yaml(text).data) == repr([*expected, "5", "5"])


def test_keys_are_text_as_written():
    assert parse_yaml("{on: 1, 10: 2, null: 3}").data == {"on": 1, "10": 2, "null": 3}


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(encoding, newline):
    content = "a: é😀\nb: |\n  one\n  two\nc: 1\n".replace("\n", newline).encode(encoding)
    document = parse_yaml(content)
    assert document.data == {"a": "é😀", "b": "one\ntwo\n", "c": 1}
    assert document.line("c") == 5


def test_pasted_unicode_separators_are_ordinary_text():
    document = parse_yaml("a: |\n  one\u2028two\x85three\nb: 1")
    assert (document.get("a"), document.line("b")) == ("one\u2028two\x85three\n", 3)


def test_a_task_written_by_json_dump_keeps_its_emoji_which_libyaml_alone_would_refuse():
    text = json.dumps({"prompt": "Ship it \N{ROCKET}"})
    assert parse_yaml(text).get("prompt") == "Ship it \N{ROCKET}"
    with pytest.raises(yaml.YAMLError):  # Once this is read, the second parser can go.
        yaml.load(text, yaml.CBaseLoader)


def test_every_key_and_item_has_a_line_and_its_text():
    document = parse_yaml("# note\na:\n  - 1.10\n  - timeoutMs:\n      5\n")
    assert [document.line(*path) for path in [("a",), ("a", 0), ("a", 1, "timeout_ms")]] == [
        2,
        3,
        4,
    ]
    assert document.line("a", 1, "absent") == 4
    assert (document.text("a", 0), document.text("a"), document.text("b")) == ("1.10", None, None)


def test_anchors_and_merges():
    document = parse_yaml("a: &x {b: 1, c: 2}\nd: {c: 3, <<: *x}\ne: *x\n---\n")
    assert document.data == {"a": {"b": 1, "c": 2}, "d": {"b": 1, "c": 3}, "e": {"b": 1, "c": 2}}
    assert document.line("d", "b") == 1


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, "also on line 1"),
        ("10: a\n'10': b", 2, "Duplicate key"),
        ("a:\n\tb: 1", 2, "Indent with spaces"),
        ("a: 1\nb: fix: this", 2, "contains ': ' in quotes"),
        ("a: [*.pem]", 1, "starts with '*' in quotes"),
        ("a: [!b ]", 1, "as a tag"),
        ("a: !!python/object/apply:print []", 1, "tag is not supported"),
        ("a: !!int b", 1, "not a valid !!int"),
        ('a: "one\nb: 2\n', 1, "Close the quote"),
        ('a: "C:\\dir"', 1, "single quotes"),
        ('a: "\\0"', 1, "null character"),
        ("a: 1\nb: \x1b[0m", 2, "U+001B"),
        ("a: 1\nb: café".encode("cp1252"), 2, "Save the file as UTF-8"),
        ("a: 1\n---\nb: 2", 3, "more than one YAML document"),
        ("a: 1\n<<<<<<< HEAD\nb: 2", 2, "merge conflict"),
        ("```yaml\na: 1\n```", 1, "Markdown fence"),
        ("a:\xa05\n\nb: 1", 1, "no-break"),
        ("a: &a [*a]", 1, "complete value"),
        ("{[a]: 1}", 1, "A key is a list"),
        ("a: " + "9" * 5000, 1, "more than 1,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_line_and_a_remedy(content, line, words):
    error = refusal(content)
    assert error.line == line
    assert words in str(error)


@pytest.mark.parametrize(
    "entry",
    [
        "{a: 1.10, b: [x, '5', no, ~, {}], 'c': 1e-3}",
        "{a: 1, a: 2}",
        "{1: a, true: b, 1.0: c}",
        "{[a]: 1}",
        "{<<: {a: 1}, b: 2}",
        "[&x a, *x]",
        "[*x]",
        "!!set {a}",
        "!!str 5",
        '"\\0"',
        "9" * 1_001,
        "[" * 98 + "]" * 98,
        "[" * 99 + "]" * 99,
        "{a: 1, a: [2",
        "1\n  k0: again",
    ],
    ids=lambda entry: f"{entry[:20]}{len(entry)}",
)
@pytest.mark.parametrize("start", ["k{}: ", "- "])
def test_a_long_collection_is_read_just_as_a_short_one_is(start, entry, monkeypatch):
    def read(skim_after):
        monkeypatch.setattr(builder, "SKIM_AFTER", skim_after)
        try:
            document = parse_yaml(text)
        except AriadneError as error:
            return str(error)
        paths = [("after",), ("long", "k2"), ("long", 2), ("long", "k2", "a"), ("long", 2, "a")]
        return repr(document.data), [(document.line(*p), document.text(*p)) for p in paths]

    rows = (f"  {start.format(n)}{value}\n" for n, value in enumerate(["{}", "{}", entry, "[]"]))
    text = f"long:\n{''.join(rows)}after: 1.50"
    assert read(skim_after=2) == read(skim_after=100)


@pytest.mark.limit("Nesting in a YAML file")
@pytest.mark.parametrize("opening", ["[", "{a: ", "- "])
def test_deep_nesting_is_refused(opening):
    assert refusal(opening * 200_000).expected == "at most 100 levels"


def test_aliases_cannot_add_up_to_deep_nesting():
    text = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(150))
    assert refusal(text).expected == "at most 100 levels"


@pytest.mark.limit("Keys and values in a YAML file")
def test_alias_bombs_are_refused():
    laughs = "a0: &a0 [x]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)
    )
    assert "aliases expand" in refusal(laughs).message
    assert "aliases expand" in refusal(f"a: &a {'x' * 100_000}\nb: [{'*a,' * 200}]").message


@pytest.mark.limit("Size of a YAML file (configuration, task, graph), also after alias expansion")
def test_a_huge_file_is_refused(tmp_path):
    with open(tmp_path / "big.yml", "wb") as file:
        file.truncate(2**32)
    with pytest.raises(AriadneError, match="at most 16 MiB"):
        read_yaml(tmp_path / "big.yml")


def test_a_path_that_is_no_file(tmp_path):
    with pytest.raises(AriadneError, match="DOCUMENT_NOT_FOUND"):
        read_yaml(tmp_path / "absent.yml")
    with pytest.raises(AriadneError, match="DOCUMENT_UNREADABLE"):
        read_yaml(tmp_path)


TEXT = st.text(st.characters(exclude_categories=["Cs", "Cn"], exclude_characters="\0"), max_size=8)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
QUICK = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def test_json_reads_as_itself():
    @QUICK
    @given(DATA)
    def check(data):
        assert parse_yaml(json.dumps([data, "😀"])).data == [data, "😀"]

    check()


def test_any_text_is_read_or_refused_cleanly():
    pieces = [*"[]{}:,-?&*!|>'\"%#\n\t a1\\", ": ", "- ", "<<", "---", "!!", "\\ud83d", "%YAML"]

    @settings(QUICK, max_examples=200)
    @given(st.lists(st.sampled_from(pieces), max_size=12).map("".join))
    def check(text):
        try:
            assert parse_yaml(text).line() >= 1
        except AriadneError as error:
            assert error.line >= 1

    check()
