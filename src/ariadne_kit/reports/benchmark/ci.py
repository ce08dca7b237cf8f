"""A benchmark's files for CI: JUnit XML, and a summary that fits in a pull request's comment."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ariadne_kit.benchmark.answer import Answer
from ariadne_kit.benchmark.gates import Gate
from ariadne_kit.benchmark.reliability import AgentReliability, Reliability
from ariadne_kit.benchmark.trials import Trial
from ariadne_kit.text import counted, markdown_text, plain
from ariadne_kit.views import benchmark as wording

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
# With this many tasks it is still well within the 65,536 characters that GitHub allows a comment.
_MOST_TASKS = 200


def junit_xml(answer: Answer) -> bytes:
    """A suite for each agent with a case for each trial, and a suite for the gates.

    A failed trial is a failure, an unscored one an error, and one that never ran is skipped.
    """
    suites = [_agent_suite(answer, agent) for agent in answer.reliability.agents]
    suites += [_gates_suite(answer.gates)] if answer.gates else []
    root = Element("testsuites", name=f"ariadne benchmark {answer.batch.batch_id}")
    root.extend(suites)
    for element in (*suites, root):
        cases = list(element.iter("testcase"))
        element.set("tests", str(len(cases)))
        for count, tag in _COUNTS.items():
            element.set(count, str(sum(case.find(tag) is not None for case in cases)))
        element.set("time", f"{sum(float(case.get('time', 0)) for case in cases):.3f}")
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _agent_suite(answer: Answer, agent: AgentReliability) -> Element:
    suite = Element("testsuite", name=_text(agent.name), timestamp=answer.batch.started_at[:19])
    low, high = agent.interval or (None, None)
    figures = {"passRate": agent.pass_rate, "intervalLow": low, "intervalHigh": high}
    properties = SubElement(suite, "properties")
    for name, figure in figures.items():
        if figure is not None:
            SubElement(properties, "property", name=name, value=f"{figure:.4f}")
    suite.extend([_case(trial) for trial in answer.trials if trial.agent == agent.name])
    return suite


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


def _gates_suite(gates: Sequence[Gate]) -> Element:
    suite = Element("testsuite", name="gates")
    for gate in gates:
        name = _text(f"{gate.name} {gate.agent}")
        case = SubElement(suite, "testcase", classname="gates", name=name, time="0")
        if gate.status != "passed":
            tag = "failure" if gate.status == "failed" else "error"
            SubElement(case, tag, type=gate.name, message=_text(gate.message))
    return suite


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
