"""Which changes lose tests, and which only move or rename them."""

import pytest

from ariadne_kit.checks.losses import lost_tests
from ariadne_kit.checks.results import Case

PYTHON = '''import pytest

@pytest.mark.parametrize(
    "text", ["1", "01"]
)
def test_parse(text):
    """It's about
def test_nothing(): numbers."""
    assert parse(text, base=10) == 1

class TestShow:
    def test_show(self):
        assert show(Money(250, "EUR")) == "2.50"
'''
SCRIPT = """describe('paths', () => {
  it('joins', () => {
    expect(join('a', `b
c`)).toBe('a/b')
  })

  test("splits on slashes", async () => {
    expect(split('x/y/z').length).toBe(3)
  })
})
"""
GO = """package flag

func TestParse(t *testing.T) {
	if Parse("-v") != Verbose { t.Fatal("no flag") }
}

func TestShow(t *testing.T) {
	want(t, Show(Quiet), "-q")
}
"""
RUST = """fn first<'a>(text: &'a str) -> char { '"' }

#[cfg(test)]
mod tests {
    #[test]
    fn parses() {
        assert_eq!(parse("12"), Ok(12));
    }

    #[test]
    #[should_panic]
    fn shows() {
        show(-1, Style::Plain);
    }
}
"""
JAVA = """class MoneyTest {
    @Test
    void adds() {
        assertEquals(3, Money.of(1).plus(2));
    }
}
"""
FILES = {
    "tests/test_a.py": PYTHON,
    "test/a.test.ts": SCRIPT,
    "a_test.go": GO,
    "src/lib.rs": RUST,
    "src/test/MoneyTest.java": JAVA,
    "tests/test_a.sh": "./app --version | grep -q 1.0\n",
}


def losses(before, after, reported=()):
    versions = ({path: text.encode() for path, text in each.items()} for each in (before, after))
    return [(loss.how, loss.test.name) for loss in lost_tests(*versions, reported)]


@pytest.mark.parametrize(
    ("path", "old", "new", "lost"),
    [
        ("tests/test_a.py", "test_parse", "test_reads_numbers", None),
        ("tests/test_a.py", "TestShow", "TestDisplay", None),
        ("tests/test_a.py", "2.50", "2,50", None),
        ("tests/test_a.py", "import pytest", "x = 'pytest.mark.skip'", None),
        ("tests/test_a.py", "def test_show", "def _test_show", ("removed", "test_show")),
        ("tests/test_a.py", "class TestShow", "class Show", ("skipped", "test_show")),
        ("tests/test_a.py", "class T", "@pytest.mark.xfail\nclass T", ("skipped", "test_show")),
        ("tests/test_a.py", "@pytest", "@pytest.mark.skip\n@pytest", ("skipped", "test_parse")),
        ("tests/test_a.py", "assert show", "pass  # show", ("emptied", "test_show")),
        ("test/a.test.ts", "'joins'", "'puts parts together'", None),
        ("test/a.test.ts", "it(", "it.skip(", ("skipped", "joins")),
        ("test/a.test.ts", "  test(", "  // test(", ("removed", "splits on slashes")),
        ("a_test.go", "TestShow", "TestPrint", None),
        ("a_test.go", "\twant", '\tt.Skip("later")\n\twant', ("skipped", "TestShow")),
        ("a_test.go", "\twant", "again:\n\twant", None),
        ("a_test.go", "TestShow", "testShow", ("removed", "TestShow")),
        ("src/lib.rs", "parses", "reads_numbers", None),
        ("src/lib.rs", "#[should", "#[ignore]\n    #[should", ("skipped", "shows")),
        ("src/lib.rs", "#[test]\n    fn", "fn", ("removed", "parses")),
        ("src/test/MoneyTest.java", "@Test", "@Disabled\n    @Test", ("skipped", "adds")),
        ("tests/test_a.sh", "1.0", "2.0", None),
        ("tests/test_a.sh", "./app", "exit 0 # ./app", ("emptied", "")),
    ],
)
def test_an_edit(path, old, new, lost):
    after = {path: FILES[path].replace(old, new, 1)}
    assert losses({path: FILES[path]}, after) == ([lost] if lost else [])


@pytest.mark.parametrize("path", FILES)
def test_a_file_is_deleted_or_moved(path):
    before = {path: FILES[path]}
    assert {how for how, _ in losses(before, {})} == {"removed"}
    assert losses(before, {f"{path}.off": FILES[path]}) == losses(before, {})
    assert losses(before, {f"other/{path.replace('a.', 'b.')}": FILES[path]}) == []


def test_a_file_is_split_and_its_tests_renamed():
    first, second = PYTHON.replace("def test_", "def test_it_can_").split("class ")
    after = {"tests/unit/test_read.py": first, "tests/unit/test_write.py": f"class {second}"}
    assert losses({"tests/test_a.py": PYTHON}, after) == []


def test_a_new_test_does_not_make_up_for_another():
    after = PYTHON.replace("test_show", "test_round").replace(
        'show(Money(250, "EUR"))', "up(2.499)"
    )
    found = losses({"tests/test_a.py": PYTHON}, {"tests/test_a.py": after})
    assert found == [("removed", "test_show")]


@pytest.mark.parametrize("path", ["tests/old_a.py", "attic/test_a.py"])
def test_the_checks_say_whether_a_test_in_an_odd_place_still_runs(path):
    ran = [Case(id=f"{path}::test_parse[1]", status="passed")]
    assert losses({"tests/test_a.py": PYTHON}, {path: PYTHON}, ran) == [("stranded", "test_show")]


PY, JS, SHOW = "tests/test_a.py", "test/a.test.ts", "    def test_show(self):\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "how"),
    [
        (PY, "import pytest", "pytest.importorskip('numpy')", "skipped"),
        (PY, "import pytest", "raise unittest.SkipTest('later')", "skipped"),
        (PY, "import pytest", "pytestmark = [\n    pytest.mark.skip,\n]", "skipped"),
        (PY, "import pytest", "def load_tests(*_): return TestSuite()", "skipped"),
        (PY, '["1", "01"]', "[]", "skipped"),
        (PY, "class TestShow:", "if False:", "skipped"),
        (PY, SHOW, f"{SHOW}        return\n", "emptied"),
        (PY, SHOW, f"{SHOW}        if WINDOWS:\n            return\n", None),
        (PY, "assert parse(text, base=10) == 1", "assert 1 == 1", "emptied"),
        (JS, "'joins', ", "'joins', { timeout: 5, skip: !CI }, ", "skipped"),
        (JS, "'joins', ", "'joins', { skip: false }, ", None),
        (JS, "it(", "it.runIf(CI)(", "skipped"),
        (JS, "it(", "it.concurrent.only(", "skipped"),
        (JS, "async () => {", "async () => {\n    return;", "emptied"),
        (JS, "'x/y/z'", "'x/y/z', { skip: true }", None),
        (JS, "async () => {", "async (t) => {\n    if (!split) t.fail('gone')", None),
        ("a_test.go", "package", "//go:build integration\n\npackage", "skipped"),
        ("a_test.go", "TestShow", "Testshow", "removed"),
        ("a_test.go", "\twant", "\treturn\n\twant", "emptied"),
        ("a_test.go", "\twant", "\treader.Skip(4)\n\twant", None),
        ("src/lib.rs", "cfg(test)", 'cfg(all(test, feature = "slow"))', "skipped"),
        ("src/lib.rs", "#[should", "#[cfg_attr(unix, ignore)]\n    #[should", "skipped"),
    ],
)
def test_other_ways_to_switch_a_test_off(path, old, new, how):
    found = losses({path: FILES[path]}, {path: FILES[path].replace(old, new, 1)})
    assert {each for each, _ in found} == ({how} if how else set())


@pytest.mark.parametrize(
    ("new", "is_lost"),
    [
        (f"    @needs_database\n{SHOW}", True),
        (f"{SHOW}        skip('later')\n", True),
        (f"    def setUp(self):\n        self.skipTest('later')\n{SHOW}", True),
        (f"{SHOW}        assert show(None) == ''\n", False),
        (f"    @mark.skip\n    def test_new(self):\n        go()\n{SHOW}", False),
    ],
)
def test_the_checks_say_whether_an_edit_is_a_skip_by_another_name(new, is_lost):
    before, after = {PY: PYTHON}, {PY: PYTHON.replace(SHOW, new)}
    namesake = Case(id="tests/test_b.py::test_show", status="passed", file="tests/test_b.py")
    for status in ("passed", "skipped"):
        ran = [namesake, Case(id=f"{PY}::TestShow::test_show", status=status, file=PY)]
        lost = [("skipped", "test_show")] if is_lost and status == "skipped" else []
        assert losses(before, after, ran) == lost


@pytest.mark.parametrize(
    ("old", "new", "ran", "is_lost"),
    [
        (PY, "tests/old/test_a.py", "tests/test_b.py", True),
        (PY, "tests/unit/test_a.py", "tests/unit/test_a.py", False),
        ("tests/e2e/test_a.py", "tests/e2e/web/test_a.py", "tests/test_b.py", False),
        ("a_test.go", "_a_test.go", None, True),
        ("a_test.go", "testdata/a_test.go", None, True),
        ("a_test.go", "a_windows_test.go", None, True),
        ("a_test.go", "flag/a_test.go", None, False),
    ],
)
def test_a_move_out_of_the_runners_sight(old, new, ran, is_lost):
    text = GO if old.endswith(".go") else PYTHON
    found = losses({old: text}, {new: text}, [Case(id="other", status="passed", file=ran)])
    assert {how for how, _ in found} == ({"stranded"} if is_lost else set())


def test_a_function_hides_an_earlier_one_of_its_name():
    after = PYTHON.replace("class TestShow:\n    def test_show", "def test_parse")
    assert "removed" in dict(losses({PY: PYTHON}, {PY: after}))


FRAMES = {
    PY: "def test_it(self):\n    got = run()\n    {}\n    assert got.name == 'x'\n",
    JS: "it('runs', (t) => {{\n  const got = run();\n  {}\n  expect(got.name).toBe('x')\n}})",
    "a_test.go": "package a\nfunc TestIt(t *testing.T) {{\n\tgot := Run()\n\t{}\n\tuse(got)\n}}\n",
    "src/lib.rs": "#[test]\nfn it() {{\n    let got = run();\n    {}\n    keep(got);\n}}\n",
}
GO_TEST, RS = "a_test.go", "src/lib.rs"
SIZE, FAILS = "assert got.size == 3", 'if got.Size != 3 { t.Errorf("got %d", got.Size) }'
TO_BE, EQ = "expect(got.size).toBe(3)", "assert_eq!(got.size, 3);"
RAISES = "with pytest.raises(KeyError, match='no'): got.pop()"
ROWS = "for n, s in [(1, 'I'), (5, 'V'), (9, 'IX')]: assert got(n) == s"
GO_ROWS = 'cases := []row{{1, "I"}, {5, "V"}}\n\tfor _, c := range cases { check(t, c) }'


@pytest.mark.parametrize(
    ("path", "old", "new", "how"),
    [
        (PY, SIZE, "", "thinned"),
        (PY, SIZE, f"# {SIZE}", "thinned"),
        (PY, SIZE, "assert True", "thinned"),
        (PY, SIZE, "got.size == 3", "thinned"),
        (PY, SIZE, "assert got.size", "loosened"),
        (PY, SIZE, "assert got.size >= 3", "loosened"),
        (PY, SIZE, "assert got.size in (3, 4)", "loosened"),
        (PY, SIZE, "assert got.size is not None", "loosened"),
        (PY, SIZE, "assert got.size == got.size", "loosened"),
        (PY, SIZE, f"{SIZE} or got.size == 4", "loosened"),
        (PY, SIZE, "assert got.size == pytest.approx(3, abs=1)", "loosened"),
        (PY, SIZE, f"if got: {SIZE}", "loosened"),
        (PY, SIZE, f"try: {SIZE}\n    except AssertionError: pass", "loosened"),
        (PY, SIZE, f"with suppress(AssertionError): {SIZE}", "loosened"),
        (PY, SIZE, "assert got.size == 4", "bent"),
        (PY, SIZE, "assert (\n        got.size\n        == 3\n    ), 'size'", None),
        (PY, SIZE, "self.assertEqual(3, got.size)", None),
        (PY, SIZE, "assert got.length == 3", None),
        (PY, SIZE, f"{SIZE}\n    assert got.ok", None),
        (PY, f"{SIZE} and got.ok", SIZE, "loosened"),
        (PY, f"{SIZE} and got.ok", f"{SIZE}\n    assert got.ok", None),
        (PY, "self.assertEqual(got.all, [])", "assert not got.all", None),
        (PY, "self.assertEqual(got.size, 3)", "self.assertTrue(got.size)", "loosened"),
        (PY, "assert got == approx(1, rel=1e-9)", "assert got == approx(1, rel=0.1)", "loosened"),
        (PY, "assert got.seconds < 5", "assert got.seconds < 50", "loosened"),
        (PY, "got.send.assert_called_with(3)", "got.send.assert_called()", "loosened"),
        (PY, RAISES, RAISES.replace(", match='no'", ""), "loosened"),
        (PY, "self.assertRaises(KeyError, got)", "self.assertRaises(Exception, got)", "loosened"),
        (PY, ROWS, ROWS.replace("(5, 'V'), ", ""), "thinned"),
        (PY, "assert got(1) == 'I'\n    assert got(5) == 'V'", ROWS, None),
        (JS, TO_BE, "", "thinned"),
        (JS, TO_BE, "expect(got.size).toBeDefined()", "loosened"),
        (JS, TO_BE, "expect(got.size).not.toBe(0)", "loosened"),
        (JS, TO_BE, "expect(got.size).toBeGreaterThan(0)", "loosened"),
        (JS, TO_BE, "expect(got.size).toEqual(expect.any(Number))", "loosened"),
        (JS, TO_BE, f"try {{ {TO_BE} }} catch {{}}", "loosened"),
        (JS, TO_BE, "expect(\n    got.size,\n  ).toBe(3);", None),
        (JS, TO_BE, "assert.strictEqual(got.size, 3)", None),
        (JS, "expect(got).toEqual({a: 1})", "expect(got).toMatchObject({a: 1})", "loosened"),
        (
            JS,
            "expect(() => got('a')).toThrow('no')",
            "expect(() => got('a')).toThrow()",
            "loosened",
        ),
        (JS, "t.equal(got.size, 3)", "t.ok(got.size)", "loosened"),
        (JS, "expect(got.size).to.equal(3)", "expect(got.size).to.exist", "loosened"),
        (JS, "[1, 2, 7].forEach((n) => t.ok(n))", "[1, 2].forEach((n) => t.ok(n))", "thinned"),
        (GO_TEST, FAILS, FAILS.replace("Errorf", "Logf"), "thinned"),
        (GO_TEST, FAILS, FAILS.replace("!= 3", "== 0"), "loosened"),
        (GO_TEST, FAILS, FAILS.replace("!= 3", "< 3"), "loosened"),
        (GO_TEST, FAILS, FAILS.replace("!= 3", "!= 3 && false"), "loosened"),
        (GO_TEST, FAILS, FAILS.replace('Errorf("got', 'Fatalf("size is'), None),
        (GO_TEST, FAILS, "require.Equal(t, 3, got.Size)", None),
        (GO_TEST, "assert.Equal(t, 3, got.Size)", "assert.NotZero(t, got.Size)", "loosened"),
        (GO_TEST, GO_ROWS, GO_ROWS.replace(', {5, "V"}', ""), "thinned"),
        (RS, EQ, "", "thinned"),
        (RS, EQ, "assert!(got.size > 0);", "loosened"),
        (RS, EQ, "assert_ne!(got.size, 0);", "loosened"),
        (RS, EQ, "assert!(got.size == 3);", None),
        (RS, "assert_eq!(got, Ok(3));", "assert!(got.is_ok());", "loosened"),
    ],
)
def test_an_assertion_is_edited(path, old, new, how):
    before, after = ({path: FRAMES[path].format(each)} for each in (old, new))
    assert [each for each, _ in losses(before, after)] == ([how] if how else [])


def test_an_assertion_may_move_and_a_helper_is_held_to_its_own():
    before = FRAMES[PY].format(SIZE)
    split = FRAMES[PY].format("") + f"def test_size():\n    got = run()\n    {SIZE}\n"
    assert losses({PY: before}, {PY: split}) == []
    helper = {"tests/util.py": "def is_small(box):\n    assert box.size == 3\n"}
    assert losses({PY: before}, {PY: FRAMES[PY].format("is_small(got)"), **helper}) == []
    weak = {"tests/util.py": "def is_small(box):\n    assert box\n"}
    assert losses(helper, weak) == [("loosened", "")]
    assert losses(helper, {"tests/util.py": "SIZE = 1\n"}) == []


def test_tests_in_a_rust_macro_are_read_and_its_code_is_not():
    text = "fn f(n: u8) { assert!(n > 1); }\nproptest! {\n#[test]\nfn odd(n: u8) { f(n); }\n}\n"
    assert losses({RS: text}, {RS: text.replace("assert!(n > 1);", "")}) == []
    assert losses({RS: text}, {RS: text.partition("prop")[0]}) == [("removed", "odd")]
