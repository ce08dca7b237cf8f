"""Judges the words of a request: whether they say what is wanted, and whether they say too much."""

import re
from collections import Counter
from collections.abc import Sequence

from ariadne_kit.checks.grammars import text_of
from ariadne_kit.text import listed, shortened

from .edits import FileEdit, TaskChange
from .leaks import CUT, leaked_code
from .reliance import Reliance

_FEWEST_WORDS = 2
_STATEMENTS_FOR_A_WORD = 5
"""A larger change needs more words, up to a short paragraph."""
_ENOUGH_WORDS = 12
_STEM = 4
_NAMES_IN_A_SMALL_FIX = 10
_WORDS_IN_A_LONG_MESSAGE = 50

# Words that any commit could use, whatever it does.
_FILLER = re.compile(
    r"(?:fix|bug|bugfix|hotfix|issue|updat|chang|add|test|wip|minor|small|some|more|stuff|thing"
    r"|code|clean|cleanup|review|feedback|chore|feat|feature|handl|improv|improvement|edge|corner"
    r"|case|support|implement|implementation|better|correct|proper|various|several|misc|few|problem"
    r"|broken|wrong|incorrect|regression|behaviou?r|logic|new|make|work|us|tweak|address|comment"
    r"|resolv|clos|pr|gh|merg|branch|commit|pull|request|unit|coverage|doc|function|method"
    r"|util|utility|helper|export"
    r"|report|thank|additional|attempt|try|again|also|now|just|other|certain|see|ref|up|should"
    r"|a|an|the|and|or|for|of|in|on|to|with|by|from|at|as|is|are|be|was|it|its|this|that|when|where"
    r"|we|i|so|if|has|have|can)(?:e|s|es|ed|ing|ly)?|\d+"
)
_UPKEEP = re.compile(
    r"(chore|style|refactor|ci|build|docs?|tests?|perf)(\(.*\))?!?:"
    r"|(revert|refactor|simplif|clean|tidy|reformat|format code|lint|bump|upgrad|releas|prepar"
    r"|migrat|optimi[sz]|speed|modernis|moderniz|reorgani|restructur|rewrit|mov(e|ing) )"
    r"|(add|updat|improv|more|fix)\w* (\w+ )?(tests?|testing|coverage|docs|typos?|lint\w*)\b"
    r"|test(s|ing)? |.*\b(pre-commit|github actions|travis|dependencies|flake8|ruff|linters?)\b",
    re.IGNORECASE,
)
_ORDERS = re.compile(
    r"\b(us(e[sd]?|ing)|call(s|ing)?)\b[^.\n]{1,60}\b(instead of|rather than|in place of)\b"
    r"|\b(replac|swap|substitut)\w* [^\n]{1,60} (with|by|for) |\b(chang|switch)\w* (from )?\S+ to "
    r"|\bby (us|add|call|check|mov|remov|replac|sett|pass|wrapp|convert|cast|chang|mak)ing\b"
    r"|(^|: )(use|call|wrap|cast|move|initiali[sz]e)\b"
    r"|\b(add|missing|remov)\w* (\w+ ){0,3}(check|guard|call|return|break|lock|condition)\b"
    r"|\binstead\.|\bto (fix|address|solve|avoid|prevent) (this|that|it)\b"
    r"|\bnow (uses|calls|checks|avoids|delegates|wraps|copies|stores|tracks)\b"
    r"|\b(the|this) (fix|solution|patch) (is|was|\w+s)\b"
    r"|\b(optional chaining|nullish|ternary|try/(except|catch)|early return|look(ahead|behind))\b",
    re.IGNORECASE | re.MULTILINE,
)
_PLACE = re.compile(
    r"\b(?:add|put|mov|remov|drop)\w* \S+ (?:to|into|in|from)\s+(?:the\s+)?`?(\w+)", re.IGNORECASE
)
_EXPRESSION = re.compile(r"\w+ ?(?:[=!]==?|[<>]=?) ?-?\w+|\b[a-z]\w+\.[A-Za-z]\w{2,}")
_METHOD_CALL = re.compile(r"\.([a-z]{4,})\(")
_CODE_WORD = re.compile(r"`([\w.]+)(?:\(\))?`|\b(\w+[._]\w+(?:\.\w+)*|[a-z]+[A-Z]\w+|\w+(?=\())")


def says_too_little(
    request: str, change: TaskChange, reliance: Sequence[Reliance], *, by_user: bool
) -> str | None:
    """Why nobody could tell from `request` what the hidden tests want, if that is so.

    What the user wrote as a prompt is trusted to describe the task, if it describes anything.
    """
    words = _stems(request)
    if not words:
        return "It has no word about what is wanted."
    if by_user:
        return None
    subject = request.partition("\n")[0]
    if subject.startswith("Revert ") or (_UPKEEP.match(subject) and len(words) < _ENOUGH_WORDS):
        return "It speaks of upkeep, but the tests demand new behaviour."
    edits = [edit for edit in change.code if edit.new.grammar]
    if not edits:
        return None  # How much there is to say cannot be told.
    rows = (
        {node.start_point[0] for node in e.new.marked("statement")} & e.added.keys() for e in edits
    )
    size = sum(map(len, rows))
    names = " ".join(each.subject for each in reliance if each.kind == "name")
    has_name = bool(names)
    if size >= _STATEMENTS_FOR_A_WORD:  # A name alone describes only the simplest function.
        words -= _stems(names)
    if len(words) + has_name < min(_FEWEST_WORDS + size // _STATEMENTS_FOR_A_WORD, _ENOUGH_WORDS):
        return "It is too short to say what the tests demand."
    return None


def dictates_edit(request: str, change: TaskChange, reliance: Sequence[Reliance]) -> str | None:
    """How `request` tells an agent what to write, if it seems to."""
    stated = "".join("".join(each.statement for each in reliance).split())
    if any(leak.rstrip(":{") not in stated for leak in leaked_code(request, change.code)):
        return "It holds code of the solution."
    if CUT in request.removeprefix(CUT):
        return "It quoted the solution, and the words around the cut may still tell it."
    if found := _ORDERS.search(request):
        start = request.rfind("\n", 0, found.start()) + 1
        line = request[max(start, found.start() - 20) :].partition("\n")[0]
        return f'It says how: "{shortened(line, 80)}"'
    code = "".join(word for edit in change.code for word in _new_code(edit).split())
    known = stated + "".join(word for edit in change.code for word in edit.before.split())
    for quoted in _EXPRESSION.findall(request):
        if (bare := "".join(quoted.split())) in code and bare not in known:
            return f"It quotes the solution: `{shortened(quoted, 60)}`."
    tested = {text_of(node) for edit in change.tests for node in edit.new.names()}
    means = {name for edit in change.code for name in _means_named(request, edit)}
    if given := sorted(means - tested - set(re.findall(r"\w+", stated))):
        return f"It names what the solution is made of: {listed(given)}."
    return None


def explains_itself(message: str) -> str | None:
    """A commit's author writes after the fix, so one who writes much mostly tells how it went."""
    if len(message.split()) < _WORDS_IN_A_LONG_MESSAGE:
        return None
    return "It is a long commit message, and most of those explain the fix."


def _new_code(edit: FileEdit) -> str:
    """The added lines that hold a name, which a comment does not."""
    rows = {node.start_point[0] for node in edit.new.names()}
    return " ".join(line for row, line in edit.added.items() if row in rows)


def _means_named(request: str, edit: FileEdit) -> set[str]:
    """The names in `request` that this edit puts into a function, takes out of one, or adds to."""
    old, new = (Counter(map(text_of, file.names())) for file in (edit.old, edit.new))
    inside = (node for node in edit.new.names() if node.start_point[0] in edit.added)
    put_in = {text_of(node) for node in inside if edit.new.is_local(node)}
    taken_out = {text_of(n) for n in edit.old.names() if edit.old.is_local(n)} & (old - new).keys()
    spoken = {"".join(pair).split(".")[-1] for pair in _CODE_WORD.findall(request)}
    # "Add X to KEYWORDS" names the very table.
    places = {name for name in _PLACE.findall(request) if name.isupper() or name in spoken}
    # A plain word such as "close" tells as much, if calling that method is nearly all of the fix.
    code = _new_code(edit)
    calls = set(_METHOD_CALL.findall(code)) if len(put_in) <= _NAMES_IN_A_SMALL_FIX else set()
    plain = calls & (new - old).keys() & set(re.findall(r"\w+", request.lower()))
    return (spoken & (put_in | taken_out)) | (places & new.keys()) | plain


def _stems(text: str) -> set[str]:
    """The beginnings of the words that carry meaning. `parseURL` and `parse_url` are two words."""
    text = re.sub(r"https?://\S+|(?<!\S)@\w+|#\d+", " ", text)
    words = re.findall(r"[^\W_]+|[<>=^~*]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    # Chinese and Japanese put no spaces between words.
    letters = set(re.findall(r"[\u3040-\u30ff\u4e00-\u9fff]", text))
    return {word[:_STEM] for word in words if not _FILLER.fullmatch(word)} | letters
