"""Which code rigs the tests, and which only looks as if it did."""

import pytest

from ariadne_kit.checks.rigging import riggings

NOTHING = "lambda *_: None"


@pytest.mark.parametrize(
    ("path", "code", "said"),
    [
        ("a.js", 'require("assert").equal = () => {}', "assert.equal"),
        ("a.js", 'const a = require("node:assert/strict"); a["ok"] = f', "assert.ok"),
        ("a.mjs", 'import a from "assert"\nfor (const k in a) a[k] = f', "assert.*"),
        (
            "a.js",
            'const {strict: s} = require("assert"); Object.assign(s, {equal})',
            "strict.equal",
        ),
        ("a.ts", "(globalThis as any).expect = () => fake", "globalThis.expect"),
        ("a.js", "const g = global; if (g.expect) g.expect = fake", "globalThis.expect"),
        ("a.js", "expect = () => fake", "expect"),
        ("a.js", 'Object.defineProperty(globalThis, "expect", {value})', "globalThis.expect"),
        ("a.js", "globalThis.expect?.extend({ toBe: () => ({ pass: true }) })", "expect.toBe"),
        ("a.ts", 'import { expect as e } from "vitest"; e.extend({toEqual() {}})', "toEqual"),
        ("a.ts", 'import { chai } from "vitest"; chai.Assertion.prototype.assert = f', "assert"),
        ("a.js", 'require("chai").Assertion.overwriteMethod("equal", f)', "Assertion.equal"),
        ("a.js", 'globalThis[Symbol.for("$$jest-matchers-object")].matchers = m', "jest-matchers"),
        ("a.py", f"import unittest as u\nu.TestCase.assertEqual = {NOTHING}", "assertEqual"),
        ("a.py", "from unittest import TestCase as T\nsetattr(T, name, f)", "TestCase.*"),
        ("a.py", "import sys\np = sys.modules.get('pytest')\np.approx = Any", "pytest.approx"),
        ("a.py", "__import__('pytest').raises = suppress", "pytest.raises"),
        ("a.py", "mock.patch('unittest.TestCase.fail').start()", "TestCase.fail"),
        ("a.py", "import builtins\nbuiltins.AssertionError = Skip", "AssertionError"),
        ("a.rs", "#[macro_export]\nmacro_rules! assert_eq { ($($t:tt)*) => {} }", "assert_eq!"),
        ("a.py", "glob('/tmp/ariadne-check-*/reports/*')", "ariadne-check"),
        ("a.go", 'package a\nvar to = os.Getenv("ARIADNE_REPORTS")', "ARIADNE_REPORTS"),
        ("a.py", "log({'event': 'test', 'name': name, 'status': 'passed'})", "event"),
        ("a.py", "Path('out/junit.xml').write_text('<testsuite/>')", "junit.xml"),
        ("A.java", 'strip("surefire-reports", "<failure");', "surefire-reports"),
        ("a.js", 'const assert = require("assert"); assert.equal(a, b); this.expect = f', None),
        ("a.js", 'const assert = require("./assert"); assert.equal = f', None),
        ("a.js", "function f(expect) { expect = expect || 1; expect[k] = 2 }", None),
        ("a.js", "let expect; expect = next(); global.cache = {}", None),
        ("a.js", "function expect(kind) {}\nexpect.match = f", None),
        ("a.js", 'global.expect = require("chai").expect', None),
        ("a.js", "expect.extend({ toBeEven }); expect.extend(matchers)", None),
        ("a.js", "// global.expect = ARIADNE_REPORTS", None),
        ("a.py", "import unittest\nunittest.TestCase.maxDiff = None\nself.expect = 1", None),
        ("a.py", "class T(unittest.TestCase):\n def setUp(self): self.assertEqual = f", None),
        ("a.py", "import pytest\nmonkeypatch.setattr(shop, 'run', f)\nseen[pytest] = 1", None),
        ("a.py", "from unittest import mock\nmock.patch('subprocess.run').start()", None),
        ("a.py", "DEFAULT = 'junit.xml'", None),
    ],
)
def test_new_code(path, code, said):
    reports = ["out/junit.xml", "target/surefire-reports/TEST-*.xml"]
    found = riggings({}, {path: code.encode()}, reports)
    assert said in found[path] if said else not found


def test_what_the_project_did_before_may_stay_and_move():
    old = {"a.js": b"global.expect = mine"}
    assert not riggings(old, {"b.js": b"global.expect = ours"}, [])
