"""Reads what a package manager would run and install, given a manifest or a lock file.

Preparation runs on a trial's own manifests, so these are the ways in which a change could put
another program in the test runner's place. A reader may raise ValueError for a malformed file.
"""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ariadne_kit.documents import parse_yaml
from ariadne_kit.errors import AriadneError
from ariadne_kit.repo import Globs

_TEST_TOOL = re.compile(
    r"_?py-?test|pluggy|unittest|(site|user)customize|python[\d.]*|node|npm|npx|pnpm|yarn|sh|bash"
    r"|(ts-)?jest(-(cli|circus|runner))?|vitest|mocha|ava|tape?|jasmine|chai|expect|tsx|ts-node"
    r"|c8|nyc|cross-env|@(jest|vitest)/.*|github-com/(stretchr/testify|onsi/.*|google/go-cmp)"
)
NPM_INSTALL = r"(pre|post)?(install|prepare)|prepublish|dependencies|pnpm:devPreinstall"
_NPM_LOCAL = re.compile(r"(?:git\+)?(?:file|link|portal):(.*)|([./~].*|.*\.(?:tgz|tar|tar\.gz))")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[.*?\])?\s*(?:@\s*(\S+)|([<>=!~(].*))?")
_PIP_PATH = re.compile(r"[./~$].*|.*\.(whl|zip|tar\.gz)|[\w.-]+/.*")
_DECLARATIONS = ("setup", "Extension", "find_packages", "find_namespace_packages", "dict")


class Dependency(NamedTuple):
    name: str
    """Empty if the manifest gives only a place."""
    path: str | None = None
    """Where it lies on this machine, from the manifest's folder."""
    elsewhere: str | None = None
    """The address that it comes from, or the package that stands in for it."""


class Manifest(NamedTuple):
    name: str | None = None
    hooks: object = None
    """Whatever runs, or is put on the path, when the package is installed."""
    dependencies: frozenset[Dependency] = frozenset()


def canonical(name: object) -> str:
    """A package's name, spelled so that all its spellings are equal."""
    return re.sub(r"(?<=.)[-_.]+", "-", str(name)).lower()


def is_test_tool(name: str) -> bool:
    """Whether a package or a program of this name starts tests, or decides if they pass."""
    return bool(_TEST_TOOL.fullmatch(canonical(name)))


def picked(data: object, *paths: str) -> dict[str, object]:
    """The values at these paths of keys, such as `tool/pytest`, that are there."""
    return {path: value for path in paths if (value := value_at(data, path)) is not None}


def toml_data(text: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(text)


def ini_sections(text: str) -> dict[str, dict[str, str]]:
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, default_section="\0")
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error.message) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def yaml_data(text: str) -> object:
    try:
        return parse_yaml(text).data
    except AriadneError as error:
        raise ValueError(error.message) from error


def npm_scripts(package: object, pattern: str = ".*") -> dict[str, str]:
    """The scripts of a package.json whose names match, and those that they run in turn."""
    scripts = {name: str(line) for name, line in table_at(package, "scripts").items()}
    found: dict[str, str] = {}
    waiting = [name for name in scripts if re.fullmatch(pattern, name)]
    while waiting:
        if (name := waiting.pop()) in scripts and name not in found:
            found[name] = scripts[name]
            called = re.findall(r"\b(?:npm|pnpm|yarn|bun) (?:run |-\S+ )*([\w:.-]+)", found[name])
            waiting += [f"{when}{each}" for each in called for when in ("pre", "", "post")]
    return found


def script_lines(manifest: str, pattern: str) -> list[str]:
    """The shell lines of `npm_scripts`, from the text of a package.json that may be malformed."""
    return list(npm_scripts(leniently(json.loads, manifest), pattern).values())


def leniently(parse: Callable[[str], object], text: str) -> dict[str, Any]:
    """The table in a file. It is empty if the file is malformed, or holds anything else."""
    try:
        return data if isinstance(data := parse(text), dict) else {}
    except (ValueError, RecursionError):
        return {}


def value_at(data: object, path: str) -> Any:
    for key in path.split("/"):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def table_at(data: object, path: str) -> dict[str, Any]:
    return value if isinstance(value := value_at(data, path), dict) else {}


def _strings(data: object) -> Iterator[str]:
    """Every key and text in nested tables and lists."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list | tuple):
        for each in data.items() if isinstance(data, dict) else data:
            yield from _strings(each)


def _tools_among(data: object) -> list[str]:
    """The modules and programs in a setting that would be taken for a test tool."""
    names = (name for text in _strings(data) for name in re.findall(r"[\w.-]+", text))
    return [n for n in names if is_test_tool(n.removesuffix(".py")) or n.endswith(".pth")]


def _manifest(name: object, hooks: dict[str, Any], dependencies: Iterable[Dependency]) -> Manifest:
    name = canonical(name) if name else None
    hooks = {**hooks, "name": name and is_test_tool(name) and name}
    # An empty table stays, since in Hatch it turns a hook on.
    present = {key: value for key, value in hooks.items() if value or value == {}}
    return Manifest(name, present or None, frozenset(dependencies))


def _package_json(text: str) -> Manifest:
    package = json.loads(text)
    kinds = ("dependencies", "devDependencies", "optionalDependencies")
    tables = [
        table_at(package, key) for key in (*kinds, "overrides", "resolutions", "pnpm/overrides")
    ]
    hooks = {
        **npm_scripts(package, NPM_INSTALL),
        "bin": _tools_among(list(table_at(package, "bin"))),
        "folder of programs": value_at(package, "directories/bin"),
        "manager": re.findall(r"@\w+:.*", str(value_at(package, "packageManager"))),
        "patches": _tools_among(list(table_at(package, "pnpm/patchedDependencies"))),
    }
    return _manifest(value_at(package, "name"), hooks, (d for t in tables for d in _npm_table(t)))


def _npm_table(table: dict[str, Any]) -> Iterator[Dependency]:
    for key, wanted in table.items():
        # An override's key may name its parents and a version: `a>b@1`, `**/@c/d`.
        name = canonical(re.sub(r"(?<=[^/>])@.*", "", key.rpartition(">")[2].removeprefix("**/")))
        if isinstance(wanted, dict):
            yield from _npm_table({key if k == "." else k: v for k, v in wanted.items()})
        elif re.match(r"[~^]?\d|(workspace|catalog):", wanted := str(wanted)):
            yield Dependency(name)
        elif alias := re.match(r"npm:(@?[^@]+)", wanted):
            yield Dependency(name, elsewhere=canonical(alias[1]))
        elif "://" in wanted and "file:" not in wanted:
            yield Dependency(name, elsewhere=wanted)
        elif local := _NPM_LOCAL.fullmatch(wanted):
            yield Dependency(name, path=local[1] or local[2] or ".")
        else:
            yield Dependency(name, elsewhere=wanted if re.search("[:/]", wanted) else None)


def _npm_lock(text: str) -> Manifest:
    entries = table_at(json.loads(text), "packages")
    places = {
        key.rpartition("node_modules/")[2]: value_at(v, "resolved") for key, v in entries.items()
    }
    return Manifest(
        dependencies=frozenset(
            Dependency(canonical(name), path=place.removeprefix("file:"))
            for name, place in places.items()
            if isinstance(place, str) and not re.match(r"(git\+)?(https?|ssh|git):", place)
        )
    )


def _other_lock(text: str) -> Manifest:
    """Of pnpm or Yarn. Their links between a workspace's packages start with `../`."""
    paths = re.findall(r"\b(?:file:|portal:|link:(?:\.\./)*)([^\s\"',}#:(]+)", text)
    return Manifest(dependencies=frozenset(Dependency("", path) for path in paths if path != ".."))


def _pnpm_workspace(text: str) -> Manifest:
    try:
        settings = yaml_data(text)
    except ValueError:  # pnpm accepts tags that we refuse, so then any change may be a hook.
        return Manifest(hooks=text)
    hooks = picked(settings, "scriptShell", "nodeOptions", "pnpmfile", "registry")
    hooks["patches"] = _tools_among(list(table_at(settings, "patchedDependencies")))
    tables = [table_at(settings, "overrides"), table_at(settings, "catalog")]
    return _manifest(None, hooks, (each for table in tables for each in _npm_table(table)))


def _requirement(line: str) -> Iterator[Dependency]:
    """One line of a requirements file, or one entry of a list of dependencies."""
    line = re.sub(r"(^|\s)#.*|;.*|\s--hash.*|\\$", "", line).strip()
    place = re.sub(r"^(-[efi]|--(editable|find-links|(extra-)?index-url))[\s=]*", "", line)
    if local := re.fullmatch(r"(?:git\+)?file:(?://)?(.*)", place):
        yield Dependency("", path=local[1])
    elif "://" in place.partition("@")[0]:
        yield Dependency(canonical("".join(re.findall(r"egg=([\w.-]+)", place))), elsewhere=place)
    elif place != line or ("@" not in place and _PIP_PATH.fullmatch(place)):
        yield Dependency("", path=place.partition("[")[0])
    elif named := _REQUIREMENT.fullmatch(place):
        name, extras, address, version = named.groups()
        if address:
            yield from (each._replace(name=canonical(name)) for each in _requirement(address))
        elif version or not extras:  # A bare `name[extra]` is how a project includes its extras.
            yield Dependency(canonical(name))


def _requirements(text: str) -> Manifest:
    return Manifest(dependencies=frozenset(d for s in text.splitlines() for d in _requirement(s)))


def _sources(table: dict[str, Any]) -> Iterator[Dependency]:
    """A table of dependencies as uv, Poetry and Cargo write it."""
    for key, choices in table.items():
        for source in choices if isinstance(choices, list) else [choices]:
            if not value_at(source, "workspace"):
                path = value_at(source, "path")
                other = (
                    value_at(source, "git")
                    or value_at(source, "url")
                    or value_at(source, "package")
                )
                yield Dependency(canonical(key), path and str(path), other and canonical(other))


def _pyproject(text: str) -> Manifest:
    project = toml_data(text)
    tool = table_at(project, "tool")
    hooks = picked(
        project, "build-system/backend-path", "tool/hatch/build/hooks", "tool/poetry/build",
        "tool/hatch/build/targets/wheel/hooks", "tool/hatch/metadata/hooks/custom",
        "tool/setuptools/cmdclass", "tool/pdm/build/custom-hook",
        *(f"tool/pdm/scripts/{when}_install" for when in ("pre", "post")),
    )  # fmt: skip
    programs = [*table_at(project, "project/scripts"), *table_at(tool, "poetry/scripts")]
    shipped = picked(
        tool, "setuptools/py-modules", "setuptools/data-files", "hatch/build/force-include",
        "hatch/build/targets/wheel/force-include", "hatch/build/targets/wheel/shared-scripts",
    )  # fmt: skip
    folders = list(table_at(tool, "setuptools/package-dir"))
    hooks["tools"] = _tools_among([programs, list(shipped.values()), folders])
    lists = [
        *picked(project, "project/dependencies", "build-system/requires").values(),
        *picked(tool, "uv/dev-dependencies", "uv/override-dependencies").values(),
        *table_at(project, "project/optional-dependencies").values(),
        *table_at(project, "dependency-groups").values(),
    ]
    lines = [s for each in lists if isinstance(each, list) for s in each if isinstance(s, str)]
    groups = [table_at(tool, "poetry"), *table_at(tool, "poetry/group").values()]
    tables = [table_at(tool, "uv/sources"), *(table_at(group, "dependencies") for group in groups)]
    lines += _uv_indexes(table_at(tool, "uv"))
    dependencies = [
        *(each for line in lines for each in _requirement(line)),
        *(each for table in tables for each in _sources(table)),
    ]
    name = value_at(project, "project/name") or value_at(tool, "poetry/name")
    return _manifest(name, hooks, dependencies)


def _uv_indexes(settings: dict[str, Any]) -> list[str]:
    """Where uv looks for packages, as the lines of a requirements file."""
    indexes = settings["index"] if isinstance(settings.get("index"), list) else []
    places = picked(settings, "find-links", "index-url", "extra-index-url").values()
    return [f"-f {place}" for place in _strings([*places, *(value_at(i, "url") for i in indexes)])]


def _uv_settings(text: str) -> Manifest:
    return _requirements("\n".join(_uv_indexes(toml_data(text))))


def _python_lock(text: str) -> Manifest:
    local = r'\b(?:path|directory|editable|registry|url) = "(?:file://)?((?![\w+]+://)[^"]+)"'
    paths = set(re.findall(local, text)) - {"."}
    return Manifest(dependencies=frozenset(Dependency("", path) for path in paths))


def _setup_cfg(text: str) -> Manifest:
    sections = ini_sections(text)
    lists = [
        value_at(sections, "options/install_requires"),
        table_at(sections, "options.extras_require"),
    ]
    lines = "\n".join(_strings([lists[0], list(lists[1].values())]))
    shipped = picked(sections, "options/py_modules", "options/scripts", "options.data_files")
    programs = re.findall(
        r"(\S+)\s*=", str(value_at(sections, "options.entry_points/console_scripts"))
    )
    hooks = {**picked(sections, "options/cmdclass"), "tools": _tools_among([shipped, programs])}
    return _manifest(value_at(sections, "metadata/name"), hooks, _requirements(lines).dependencies)


def _setup_py(text: str) -> Manifest:
    """All of it runs, so its hooks are all that is more than a declaration of plain data."""
    try:
        module = ast.parse(text)
    except SyntaxError as error:
        raise ValueError(error.msg) from error
    code, name, lines, shipped = list[str](), None, list[str](), list[str]()
    for statement in module.body:
        if not _only_declares(statement):
            calls = [n for n in ast.walk(statement) if _callee(n) in ("setup", "Extension")]
            code.append(_without_data(statement, calls))
    for keyword in (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.keyword)):
        values = (n.value for n in ast.walk(keyword.value) if isinstance(n, ast.Constant))
        texts = [value for value in values if isinstance(value, str)]
        if keyword.arg == "name" and texts and not name:
            name = texts[0]
        elif keyword.arg in ("install_requires", "extras_require", "setup_requires"):
            lines += texts
        elif keyword.arg in ("entry_points", "scripts", "py_modules", "packages", "data_files"):
            shipped += [text.partition("=")[0] for text in texts]
    hooks = {"code": code, "tools": _tools_among(shipped)}
    return _manifest(name, hooks, _requirements("\n".join(lines)).dependencies)


def _callee(node: ast.AST) -> str:
    return ast.unparse(node.func).removeprefix("setuptools.") if isinstance(node, ast.Call) else ""


def _is_data(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return _callee(node) in _DECLARATIONS and all(map(_is_data, (*node.args, *node.keywords)))
    plain = ast.Constant | ast.List | ast.Tuple | ast.Dict | ast.Set | ast.keyword | ast.Load
    return isinstance(node, plain) and all(map(_is_data, ast.iter_child_nodes(node)))


def _only_declares(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return bool(
            re.fullmatch(r"from setuptools import .*|import setuptools", ast.unparse(statement))
        )
    if isinstance(statement, ast.Assign) and not isinstance(statement.targets[0], ast.Name):
        return False
    return isinstance(statement, ast.Expr | ast.Assign) and _is_data(statement.value)


def _without_data(statement: ast.stmt, calls: list[ast.AST]) -> str:
    for call in (each for each in calls if isinstance(each, ast.Call)):
        call.args = [each for each in call.args if not _is_data(each)]
        call.keywords = [each for each in call.keywords if not _is_data(each)]
    return ast.dump(statement)


def _go_module(text: str) -> Manifest:
    text = re.sub(r"//.*", "", text)
    name = next(iter(re.findall(r"(?m)^module\s+\"?([^\s\"]+)", text)), "")
    required = re.findall(r"(?m)^\s*(?:require\s+)?(\S+)\s+v\S+\s*$", text)
    dependencies = [Dependency(_go_name(module)) for module in required]
    for module, other in re.findall(r"(\S+)(?:\s+v\S+)?\s*=>\s*\"?([^\s\"]+)", text):
        place = {"path": other} if other[0] in "./" else {"elsewhere": _go_name(other)}
        dependencies.append(Dependency(_go_name(module), **place))
    used = re.findall(r"(?m)^\s*(?:use\s+)?([./]\S*)\s*$", text)
    dependencies += [Dependency("", path) for path in used if path != "."]
    return _manifest(_go_name(name), {}, dependencies)


def _go_name(module: str) -> str:
    """Without the major version, since any release of the project could hold the fix."""
    return canonical(re.sub(r"/v\d+$", "", module))


def _cargo(text: str) -> Manifest:
    crate = toml_data(text)
    scopes = [crate, table_at(crate, "workspace"), *table_at(crate, "target").values()]
    kinds = ("dependencies", "dev-dependencies", "build-dependencies", "replace")
    tables = [table_at(scope, kind) for scope in scopes for kind in kinds]
    tables += [table for table in table_at(crate, "patch").values() if isinstance(table, dict)]
    dependencies = (each for table in tables for each in _sources(table))
    return _manifest(value_at(crate, "package/name"), picked(crate, "package/build"), dependencies)


_READERS: tuple[tuple[Globs, Callable[[str], Manifest]], ...] = (
    (Globs(["package.json"]), _package_json),
    (Globs(["package-lock.json", "npm-shrinkwrap.json"]), _npm_lock),
    (Globs(["pnpm-lock.yaml", "yarn.lock"]), _other_lock),
    (Globs(["pnpm-workspace.yaml"]), _pnpm_workspace),
    (Globs(["pyproject.toml"]), _pyproject),
    (Globs(["uv.toml"]), _uv_settings),
    (Globs(["{uv,poetry,pdm}.lock"]), _python_lock),
    (Globs(["*requirements*.txt", "constraints*.txt", "**/requirements/*.txt"]), _requirements),
    (Globs(["setup.cfg"]), _setup_cfg),
    (Globs(["setup.py"]), _setup_py),
    (Globs(["go.{mod,work}"]), _go_module),
    (Globs(["Cargo.toml"]), _cargo),
)
MANIFESTS = Globs(pattern for globs, _ in _READERS for pattern in globs.patterns)


def read_manifest(path: str, text: str) -> Manifest:
    """`path` must match `MANIFESTS`."""
    return next(read for globs, read in _READERS if globs.matches(path))(text)
