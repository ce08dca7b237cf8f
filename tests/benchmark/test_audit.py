"""What the audit finds that tests rely on, what it says of a prompt, and the mutants."""
# ruff: noqa: E501

import pytest

from ariadne_kit.benchmark.audit.edits import FileEdit, TaskChange
from ariadne_kit.benchmark.audit.fairness import audit_prompt, framed
from ariadne_kit.benchmark.audit.mutants import mutants_of
from ariadne_kit.benchmark.audit.reliance import find_reliance

WISH = "Prices with a discount should round to the nearest cent"


def change(path, before, after, test="", required=()):
    tests = FileEdit(f"tests/price_test.{path.rpartition('.')[2]}", b"", test.encode())
    return TaskChange([FileEdit(path, before.encode(), after.encode())], [], [tests], required)


def mined(task, message=WISH):
    """The lines of the interface in its prompt, and the audit of that."""
    reliance = find_reliance(task)
    prompt = framed(message, task, reliance)
    stated = [line[2:] for line in prompt.splitlines() if line.startswith("- ")]
    return stated, audit_prompt(prompt, task, reliance, by_user=False)


def by_hand(task, prompt):
    return audit_prompt(prompt, task, find_reliance(task), by_user=True)


NET = "def net(price):\n    return price\n"
GO = "package p\n\nfunc Net(a int) int {\n\treturn a\n}\n"
PUBLIC = {
    "python: a function, and not its helper": (
        ("p.py", "", 'def cut(a, *, by=2):\n    """Lower it.\n\n    >>> cut(8)\n    """\n    return _h(a)\ndef _h(a): pass', "assert cut(8) == 4"),
        ["`def cut(a, *, by=2)`: Lower it."],
    ),
    "python: a parameter": (
        ("p.py", NET, NET.replace("price)", "price, exact=False)"), "net(1, exact=True)"),
        ["`def net(price, exact=False)`, as its new signature"],
    ),
    "python: a class and the members that are used": (
        ("p.py", "", "class Cart:\n  def __init__(self, tax):\n    self.total = 41\n    self.other = 1\n", "Cart(1).total"),
        ["`class Cart`", "`def __init__(self, tax)`, a member of `Cart`", "`total`, a member of `Cart`"],
    ),
    "python: a constant without its value": (("p.py", "", "RATE: int = 19", "p.RATE == 19"), ["`RATE: int`"]),
    "python: an error": (
        ("p.py", NET, 'def net(price):\n    raise ValueError(f"{price + 1} would overflow")', 'raises(ValueError, match="100 would overflow")'),
        ["raising `ValueError`", "the wording `{…} would overflow`"],
    ),
    "python: options": (
        ("p.py", "", 'add("--dry-run")\nkw.get("strict")\nenv("SHOP_HOME")', 'run("shop --dry-run", strict=1)\nsetenv("SHOP_HOME")'),
        [f"the option or key `{name}`" for name in ("--dry-run", "strict", "SHOP_HOME")],
    ),
    "python: a module": (("shop/tax.py", "", "pass", "import shop.tax"), ["this file, which is new"]),
    "python: an export": (("shop/__init__.py", "#", "from .a import cut", "shop.cut"), ["`cut`, exported"]),
    "python: a phrase": (("p.py", "#", 'x = f"Hello {name}"', "assert f('A') == 'Hello A'"), ["the wording `Hello {…}`"]),
    "python: an import is no export": (("shop/__init__.py", "#", "from datetime import date", "date(1)"), []),
    "javascript: required by its own name": (("p.js", "//", "exports.cut = (a) => a", "const cut = p.cut"), ["`exports.cut = (a)`"]),
    "python: nothing new": (("p.py", NET, NET + "x = a.lower()\n", "x = 1\nnet('A'.lower())"), []),
    "javascript": (
        ("p.js", "//", "exports.cut = function (a, b) { return o.strict }\nclass A { go({ fast }) {} }", "cut(1, { strict: true }); a.go()"),
        ["`exports.cut = function (a, b)`", "`go({ fast })`, a member of `A`", "the key `strict`"],
    ),
    "typescript": (
        ("p.ts", "//", "/** Lowers it.\n * @example cut(1) */\nexport const cut = (a: number): number => a / 2;\nexport interface Options { fast?: boolean }", "cut(1, { fast: true })"),
        ["`cut = (a: number): number`: Lowers it.", "`fast?: boolean`, a member of `Options`"],
    ),
    "go": (
        ("p.go", GO, GO.replace("a int", "a, b int") + '// Coerce is on.\nvar Coerce = true\n\nfunc (c *Cart) Add(n int) error {\n\tpanic("too many")\n}\n', 'package p\nfunc T() { Coerce = false; c.Add(Net(1, 2)); recover() }\n'),
        ["`func Net(a, b int) int`, as its new signature", "`var Coerce = true`: Coerce is on.", "`func (c *Cart) Add(n int) error`", "a panic"],
    ),
    "rust": (
        ("src/lib.rs", "//", "pub enum Way { Up }\nimpl Cart {\n    /// Sums it.\n    #[inline]\n    pub fn sum(&self, w: Way) -> u8 { 1 }\n}\n#[cfg(test)]\nmod tests { fn t() {} }", "fn a() { assert_eq!(c.sum(Way::Up), t()); }"),
        ["`pub enum Way`", "`Up`, a member of `Way`", "`pub fn sum(&self, w: Way) -> u8`, a member of `Cart`: Sums it."],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("files", "interface"), PUBLIC.values(), ids=PUBLIC)
def test_what_is_public_is_stated_and_a_prompt_without_it_is_unfair(files, interface):
    stated, audit = mined(change(*files))
    assert (stated, audit.code, audit.dictates) == (interface, None, None)
    assert by_hand(change(*files), WISH).code == ("unstated" if interface else None)


@pytest.mark.parametrize(
    ("files", "detail"),
    [
        (("p.py", "#", "def _round(a): pass", "p._round(1)"), "_round"),
        (("p.py", "#", "def _round(a): pass", "patch('p._round')"), "_round"),
        (("p.py", "def _r(a): pass", "def _r(a, b): pass", "p._r(1, 2)"), "_r"),
        (("shop/_util.py", "#", "def fit(): pass", "from shop._util import fit"), "fit"),
        (("p.ts", "//", "class A { private seen = 1 }", "a.seen"), "A.seen"),
        (("p.go", "package p\nfunc f(a int) {}\n", "package p\nfunc f(a uint) {}\n", "package p\nvar _ = f(1)\n"), "f"),
        (("p.go", "package p\nfunc f(raw int) {}\n", "package p\ntype T struct{ raw string }\n", 'package p\nvar _ = x.raw\n'), "T.raw"),
    ],
)  # fmt: skip
def test_a_private_detail_sets_a_task_aside(files, detail):
    stated, audit = mined(change(*files))
    assert (stated, audit.code) == ([], "private-details")
    assert audit.reason.endswith(f"solution: `{detail}`.")
    assert by_hand(change(*files), f"{WISH}, in `{detail}(a, b)`.").code is None


def test_only_the_required_tests_count():
    tests = "def test_a():\n    net(1)\ndef test_b():\n    p._round(1)\n"
    files = ("p.py", NET, f"{NET}def _round(a): pass", tests)
    assert mined(change(*files, required=("t.py::test_a",)))[1].code is None
    assert mined(change(*files, required=("t.py::test_b",)))[1].code == "private-details"


def test_an_expected_value_is_not_given_away():
    task = change("p.py", "UNITS = ['kB']", "UNITS = ['kB', 'RiB']", "assert size(9) == '1 RiB'")
    stated, audit = mined(task)
    assert (stated, audit.code, audit.reason[-6:]) == ([], "unstated", "`RiB`.")
    assert mined(task, f"{WISH}, up to RiB")[1].code is None


def test_a_name_without_its_many_parameters_is_not_enough():
    task = change("p.py", "#", "def clamp(low, high, price): pass", "clamp(1, 2, 3)")
    assert by_hand(task, "Add `clamp`, which bounds a price.").code == "unstated"
    assert by_hand(task, "Add `clamp(min, max, x)`, which bounds a price.").code is None


ROUND = change("p.py", NET, "def net(price):\n    return math.floor(price + 0.5)\n", "net(1.5)")


@pytest.mark.parametrize(
    "message",
    ["", "wip", "Fix #12", "Fix edge cases", "Fix net", 'Revert "Floor the price"', "chore: bump black and isort"],
)  # fmt: skip
def test_a_message_that_does_not_say_what_is_wanted(message):
    assert mined(ROUND, message)[1].code == "vague-prompt"


def test_a_larger_change_needs_more_words():
    large = change("p.py", NET, NET + "".join(f"f({n})\n" for n in range(30)), "net(1)")
    assert [mined(task, "Round net prices")[1].code for task in (ROUND, large)] == [
        None,
        "vague-prompt",
    ]


@pytest.mark.parametrize(
    "how",
    ["Use optional chaining to read it", "Replace int with round", "It needs math.floor", "Round up at a half instead.",
     "To fix this, it adds a half first", "return math.floor(price+0.5)"],
)  # fmt: skip
def test_a_message_that_dictates_the_edit(how):
    audit = by_hand(ROUND, f"{WISH}\n\n{how}")
    assert (audit.code, bool(audit.dictates)) == (None, True)


def test_a_message_that_names_the_table_to_edit_or_the_call_to_drop():
    table = change("p.py", "WORDS = ['a']", "WORDS = ['a', 'b']", "assert knows('b')")
    assert "WORDS" in by_hand(table, f"{WISH}. Add b to the WORDS list.").dictates
    call = change("p.py", "def f(a):\n    return cut_off(a)", "def f(a):\n    return a", "f(1)")
    assert "cut_off" in by_hand(call, f"{WISH}. The fault is cut_off.").dictates
    guard = change("p.py", "def f(a):\n    g()", "def f(a):\n    if a.n == 0: a.close()", "f(1)")
    assert "n == 0" in by_hand(guard, f"{WISH}, if n == 0.").dictates
    assert "close" in by_hand(guard, f"{WISH}. Close it first.").dictates
    assert not by_hand(guard, WISH).dictates


def test_a_long_commit_message_is_pointed_out_and_a_long_report_is_not():
    words = f"{WISH}. " * 20
    audits = (audit_prompt(words, ROUND, [], by_user=False, is_message=is_so) for is_so in (1, 0))
    assert [bool(audit.dictates) for audit in audits] == [True, False]


def test_another_language_is_said_to_be_unread():
    stated, audit = mined(change("p.rb", "#", "def cut(a)\nend", "cut(1)"))
    assert (stated, audit.unread) == (["`cut`"], ("p.rb", "tests/price_test.rb"))


@pytest.mark.parametrize(
    ("path", "before", "after", "wanted"),
    [
        (
            "p.py",
            "def f(a):\n    g(a)\n    if a:\n        h()\n",
            'import os\ndef f(a):\n    """Doc."""\n    if a not in b:\n        g(a)\n        n = 1\n    if a and c:\n        h()\n',
            ["4 a not in b > in", "6 n = 1 > pass", "7 if a and c: h() > pass"],
        ),
        ("p.ts", "", "function f<T>(a: T) {\n  if (a === 1) return 2;\n  g();\n}", ["2 a === 1 > !==", "2 if (a === 1) return 2; > ;", "3 g(); > ;"]),
        ("p.go", "", "package p\nfunc f() {\n\t// Why.\n\tif a < 1 {\n\t\tg()\n\t}\n}\n", ["4 a < 1 > >=", "5 g() > "]),
        ("src/a.rs", "", "fn f() {\n  g(a >= 1);\n}\n#[test]\nfn t() { h(); }", ["2 a >= 1 > <", "2 g(a >= 1); > "]),
    ],
)  # fmt: skip
def test_the_mutants_of_a_change(path, before, after, wanted):
    mutants = mutants_of(change(path, before, after), seed=0)
    assert sorted(f"{m.line} {m.code} > {m.replacement}" for m in mutants) == wanted


def test_the_seed_decides_which_mutants_come_first():
    task = change("p.py", "", "".join(f"f({n})\n" for n in range(20)))
    first, again, other = ([m.line for m in mutants_of(task, seed)] for seed in (1, 1, 2))
    assert first == again != other


STRUCT = "package p\n\ntype C struct {\n\tA int\n}\n"
COMMON = "function half(p) {}\nmodule.exports = { net }\n"


@pytest.mark.parametrize(
    ("path", "before", "after", "test", "stated"),
    [
        ("p.py", "", "LOW, HIGH = 1, 2", "p.HIGH", "`LOW, HIGH`"),
        ("p.py", "", "def cut(a): pass", "getattr(p, 'cut')(1)", "`def cut(a)`"),
        ("p.py", NET, f"async {NET}", "await net(1)", "`async def net(price)`, as its new signature"),
        ("p.py", NET, NET.replace("n price", "n dict(cents=1)"), "net(1)['cents']", "the key `cents`"),
        ("p.py", NET, f"{NET}warnings.warn(x, FutureWarning)", "warns(FutureWarning)", "raising `FutureWarning`"),
        ("p.js", "function net() {}", "function net() { return { cents: 1 } }", "net().cents", "the key `cents`"),
        ("p.js", COMMON, COMMON.replace("net", "net, half"), "p.half(1)", "`half`, exported"),
        ("p.ts", "const half = 1", "export const half = 1", "import { half } from './p'", "`half`, exported"),
        ("p.ts", "export const half = 1", "export const half = 2", "import { half } from './p'", None),
        ("p.go", STRUCT, STRUCT.replace("int", "string"), "var c = C{A: a}", "`A string`, a member of `C`, as its new signature"),
        ("p.go", STRUCT, STRUCT.replace("A int", "A   int // Cents."), "var c = C{A: a}", None),
        ("p.rs", "fn cut() {}", "pub fn cut() {}", "fn a() { cut(); }", "`cut`, exported"),
    ],
)  # fmt: skip
def test_an_interface_that_changes_without_a_plain_new_name(path, before, after, test, stated):
    assert mined(change(path, before, after, test))[0] == ([stated] if stated else [])


@pytest.mark.parametrize(
    ("imports", "test", "code"),
    [
        ("from time import monotonic", "patch('shop.p.monotonic')", "private-details"),
        ("import time", "patch('p.time.sleep')", "private-details"),
        ("import time as clock", "monkeypatch.setattr(p, 'clock', fake)", "private-details"),
        ("import time", "patch('time.sleep')", None),
    ],
)
def test_patching_what_only_the_solution_imports_is_unfair(imports, test, code):
    assert mined(change("p.py", NET, f"{imports}\n{NET}", test))[1].code == code
