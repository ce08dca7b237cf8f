"""A benchmark's files for CI: JUnit XML, and a summary that fits in a pull request's comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from xml.etree.ElementTree import Comment, Element, SubElement, indent, tostring

from ariadne_kit.benchmark.answer import Answer
from ariadne_kit.benchmark.gates import Gate
from ariadne_kit.benchmark.reliability import AgentReliability, Reliability
from ariadne_kit.benchmark.trials import Trial
from ariadne_kit.text import counted, markdown_text, plain
from ariadne_kit.views import benchmark as wording

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
# With this many tasks it is still well within the 65,536 characters that GitHub allows a comment.
_MOST_TASKS = 200


def junit_xml(answer: Answer) -> Iterator[bytes]:
    """A suite for each agent with a case for each trial, and a suite for the gates.

    A failed trial is a failure, an unscored one an error, and one that never ran is skipped.
    The cases are made and written one at a time, since there may be a hundred thousand.
    """
    agents, gates = answer.reliability.agents, answer.gates
    suites = [_agent_suite(answer, agent) for agent in agents]
    cases = [partial(_cases_of, answer.trials, agent.name) for agent in agents]
    if gates:
        suites.append(Element("testsuite", name="gates"))
        cases.append(partial(_gate_cases, gates))
    root = Element("testsuites", name=f"ariadne benchmark {answer.batch.batch_id}")
    root.extend(suites)
    for suite, own in zip(suites, cases, strict=True):
        _set_totals(suite, own())
        suite.append(Comment("cases"))
    for name in _COUNTS:
        root.set(name, str(sum(int(suite.attrib[name]) for suite in suites)))
    root.set("time", f"{sum(float(suite.attrib['time']) for suite in suites):.3f}")
    indent(root)
    # Text is escaped, so nothing but those comments can look like this.
    start, *rest = tostring(root, "utf-8", xml_declaration=True).split(b"\n    <!--cases-->")
    yield start
    for own, following in zip(cases, rest, strict=True):
        for case in own():
            indent(case, level=2)
            yield b"\n    " + tostring(case, "unicode").encode()
        yield following
    yield b"\n"


def _set_totals(suite: Element, cases: Iterable[Element]) -> None:
    tags, seconds = Counter[str](), 0.0
    for case in cases:
        tags.update(each.tag for each in case.iter())
        seconds += float(case.get("time", 0))
    suite.attrib.update({name: str(tags[tag]) for name, tag in _COUNTS.items()})
    suite.set("time", f"{seconds:.3f}")


def _agent_suite(answer: Answer, agent: AgentReliability) -> Element:
    suite = Element("testsuite", name=_text(agent.name), timestamp=answer.batch.started_at[:19])
    low, high = agent.interval or (None, None)
    figures = {"passRate": agent.pass_rate, "intervalLow": low, "intervalHigh": high}
    properties = SubElement(suite, "properties")
    for name, figure in figures.items():
        if figure is not None:
            SubElement(properties, "property", name=name, value=f"{figure:.4f}")
    return suite


def _cases_of(trials: Iterable[Trial], agent: str) -> Iterator[Element]:
    return (_case(trial) for trial in trials if trial.agent == agent)


def _case(trial: Trial) -> Element:
    case = Element(
        "testcase",
        classname=_text(f"{trial.agent}.{trial.task_id}"),
        name=f"{trial.task_id} trial {trial.number}",
        time=f"{trial.duration_ms / 1000:.3f}",
    )
    message = _text(trial.reason or trial.outcome)
    if trial.decisive is None:
        SubElement(case, "skipped", message=message)
    elif trial.standing != "passed":
        tag = "failure" if trial.standing == "failed" else "error"
        problem = SubElement(case, tag, type=trial.outcome, message=message)
        problem.text = f"{message}\nSee why: ariadne report --run {trial.decisive.run_id}"
    return case


def _gate_cases(gates: Sequence[Gate]) -> Iterator[Element]:
    for gate in gates:
        name = _text(f"{gate.name} {gate.agent}")
        case = Element("testcase", classname="gates", name=name, time="0")
        if gate.status != "passed":
            tag = "failure" if gate.status == "failed" else "error"
            SubElement(case, tag, type=gate.name, message=_text(gate.message))
        yield case


def _text(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", plain(text))


def markdown_summary(
    reliability: Reliability, gates: Sequence[Gate], remarks: Sequence[str], source: str
) -> str:
    """`source` says where the figures are from."""
    tasks = wording.tasks_table(reliability)
    notes = (*wording.grounds(reliability), *map(wording.gate_line, gates), *remarks)
    left_out = len(tasks.rows) - _MOST_TASKS
    blocks = [
        f"### Ariadne benchmark: {wording.scope(reliability)}",
        *(f"**{markdown_text(sentence)}**" for sentence in wording.verdicts(reliability)),
        _table(wording.agents_table(reliability)),
        wording.what_a_pass_proves(reliability),
        "\n".join(f"- {markdown_text(note)}" for note in notes),
        "<details><summary>Passes by task</summary>",
        _table(wording.TextTable(tasks.header, tasks.rows[:_MOST_TASKS])),
        f"And {counted(left_out, 'task')} that went no worse." if left_out > 0 else "",
        "</details>",
        f"<sub>{markdown_text(source)}</sub>",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: wording.TextTable) -> str:
    header, *rows = ([markdown_text(cell) for cell in row] for row in (table.header, *table.rows))
    rule = [":--", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
