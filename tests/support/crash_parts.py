"""A gateway and a cached preparation for the crash tests, and what must hold of each afterwards."""

import shlex
import time
from collections import Counter

import pytest

from ariadne_kit.records.history import History
from ariadne_kit.records.store import Store
from tests.support.project import shell
from tests.support.provider import INPUT, OUTPUT, Provider, Turn

KEY = {"UPSTREAM": "sk-held-by-the-gateway-alone"}
TOKENS = INPUT + OUTPUT
"""Of one request. Each costs a millionth of a dollar."""
# Bash, because starting Python for each request would cost more than all the rest.
_ASK = r"""
address=${OPENAI_BASE_URL#http://}; address=${address%/v1}
body='{"model": "m", "user": "'$ARIADNE_RUN_ID'", "messages": []}'
for turn in 1 2; do
    exec 3<>/dev/tcp/${address/:/\/}
    printf 'POST /v1/chat/completions HTTP/1.1\r\nhost: gateway\r\nauthorization: Bearer %s\r\n' \
        "$OPENAI_API_KEY" >&3
    printf 'content-length: %d\r\n\r\n%s' ${#body} "$body" >&3
    reply=$(cat <&3) && [[ $reply == *total_tokens*$'\r\n0\r\n\r' ]] || exit 1
    echo "$ARIADNE_RUN_ID" >> "$OUTSIDE/answered"
done
"""
ASK_TWICE = f"env > /dev/stderr; bash -c {shlex.quote(_ASK)} || exit 1\n"

# Large enough that storing it takes a moment. No check passes on a part of it.
_FILL = "mkdir made; seq 200 | split -l 2 - made/; head -c 8000000 /dev/zero > made/zz"
PREPARATION = {"cache": True, "commands": [shell(_FILL)]}
IS_PREPARED = 'test "$(cat made/* | wc -c)" = 8000692'


class CountingModel(Provider):
    """Knows how many requests each attempt has made, whatever Ariadne says."""

    def __init__(self):
        super().__init__(lambda _: time.sleep(0.03) or Turn())
        price = {"input": 1, "output": 1, "cached": 1}
        self.settings = {"gateway": self.gateway(), "price": price}

    def check(self, project, *, hears_late=False):
        """All that was spent is in the newest batch once, or is said to be unknown.

        A cluster's caller `hears_late`, so it may miss the last answers before a kill.
        """
        asked = Counter(each.body["user"] for each in self.requests)
        answered = Counter((project.outside / "answered").read_text().split())
        batch = next(History(Store(project.root)).batches())
        attempts = [attempt for task in batch.tasks for attempt in task.attempts]
        run_ids = [attempt.run_id for attempt in attempts]
        assert len(set(run_ids)) == len(run_ids) and asked.keys() <= set(run_ids)
        total = 0
        for attempt in attempts:
            tokens, is_exact = _tokens(attempt)
            most = asked[attempt.run_id] * TOKENS
            least = most if is_exact else 0 if hears_late else answered[attempt.run_id] * TOKENS
            assert least <= tokens <= most, (attempt, least, most)
            assert is_exact or attempt.outcome != "passed", attempt
            total += tokens
        assert _tokens(batch.summary) == (total, all(_tokens(each)[1] for each in attempts))
        for file in project.root.parent.rglob("*"):
            assert not file.is_file() or KEY["UPSTREAM"].encode() not in file.read_bytes(), file

    def resume_on_a_budget(self, project, *arguments):
        """A cap counts from nothing, and each of two attempts may overshoot it by one request."""
        before = {each.body["user"] for each in self.requests}
        cap = f"--max-cost={3 * TOKENS / 1e6}"
        resumed = project.ariadne("resume", "--json", cap, *arguments)
        made = sum(each.body["user"] not in before for each in self.requests)
        assert made <= 4 and (resumed.code == 0 or (resumed.code == 18 and made >= 3)), resumed
        return resumed


def _tokens(spender):
    """How many it is known to have used, and whether that is said to be all."""
    known = spender.partial_usage or spender.usage
    tokens = (known and known.total_tokens) or 0
    assert ((known and known.cost_usd) or 0) == pytest.approx(tokens / 1e6)
    return tokens, spender.usage is None or spender.usage.total_tokens is not None


def half_cached(folder):
    """The preparations below `folder` that are being stored."""
    try:
        return list(folder.glob("**/prepared/*.partial"))
    except FileNotFoundError:  # A running batch removed some other folder during the walk.
        return []
