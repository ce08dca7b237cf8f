"""Makes room in the context: older turns become a summary, and the user's words are kept."""

from collections.abc import Sequence

from msgspec import structs

from ariadne_kit.text import without_middle

from ._backends.exchange import BYTES_PER_TOKEN, ModelRequest, tokens
from ._events import Reporter, StatusChanged
from ._failures import ModelError
from ._history import AssistantMessage, Message, ToolMessage, UserMessage, is_prompt
from ._model import ModelInUse

# Shares of the room that the system prompt and the tools leave.
_RECENT_SHARE = 0.25
_PROMPTS_SHARE = 0.1
_SUMMARY_SHARE = 0.15
# The share of the whole window for the text to summarize. It still fits beside the summary if it
# has twice as many tokens as estimated.
_TRANSCRIPT_SHARE = 0.4
_SHORTEST_CLIP = 200

_SUMMARIZER = """\
You summarize the earlier part of a conversation between a user and an agent, so that the agent \
can go on without it. Keep what was asked, what was decided, the files changed, what commands \
showed, what failed, and what remains to do. Be brief, and exact with names."""


async def compact(
    messages: Sequence[Message], window: int, fixed: int, model: ModelInUse, reporter: Reporter
) -> list[Message] | None:
    """A shorter history that is still valid, or None if nothing can go. Raises ModelError.

    Of the `window`, `fixed` tokens go to the system prompt and the tools.
    """
    room = max(window - fixed, 0)
    start = _start_of_recent(messages, int(room * _RECENT_SHARE))
    older, recent = messages[:start], _shrunk(messages[start:], int(room * _RECENT_SHARE))
    prompts = _prompts_to_keep(older, recent, int(room * _PROMPTS_SHARE))
    needs_summary = any(m not in prompts and not _is_synthetic(m) for m in older)
    if not needs_summary and recent == list(messages[start:]):
        return None
    detail = f"About {tokens(messages):,} tokens of history"
    reporter.emit(StatusChanged(status="compacting", detail=detail))
    if not needs_summary:
        return [*older, *recent]
    limit = max(int(room * _SUMMARY_SHARE) * BYTES_PER_TOKEN, _SHORTEST_CLIP)
    summary = without_middle(await _summarize(older, window, limit, model, reporter), limit)
    note = f"The conversation up to here was shortened. This is its summary:\n\n{summary}"
    return [*prompts, UserMessage(note, synthetic=True), *recent]


def _is_synthetic(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.synthetic


def _start_of_recent(messages: Sequence[Message], budget: int) -> int:
    """The index of the first message to keep, which is never between a call and its results.

    The last exchange is kept if clipping its results can make it fit.
    """
    start = len(messages)
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], ToolMessage):
            continue
        is_last = start == len(messages)
        if is_last and isinstance(messages[index], AssistantMessage):
            if tokens(messages[index]) > budget:
                break
        elif not is_last and tokens(messages[index:]) > budget:
            break
        start = index
    # All of it seems to fit, yet it did not: the estimate is far too low, so keep the least.
    if start == 0:
        return max(i for i, message in enumerate(messages) if not isinstance(message, ToolMessage))
    return start


def _shrunk(messages: Sequence[Message], budget: int) -> list[Message]:
    results = sum(isinstance(message, ToolMessage) for message in messages)
    if not results or tokens(messages) <= budget:
        return list(messages)
    limit = max(budget * BYTES_PER_TOKEN // results, _SHORTEST_CLIP)
    return [
        structs.replace(m, text=without_middle(m.text, limit)) if isinstance(m, ToolMessage) else m
        for m in messages
    ]


def _prompts_to_keep(
    older: Sequence[Message], recent: Sequence[Message], budget: int
) -> list[Message]:
    """The task in hand, whatever its size, and as many of the prompts before it as fit."""
    kept: list[Message] = []
    for prompt in reversed(list(filter(is_prompt, older))):
        is_the_task = not kept and not any(map(is_prompt, recent))
        if not is_the_task and tokens([prompt, *kept]) > budget:
            break
        kept.insert(0, prompt)
    return kept


async def _summarize(
    older: Sequence[Message], window: int, limit: int, model: ModelInUse, reporter: Reporter
) -> str:
    size = int(window * _TRANSCRIPT_SHARE) * BYTES_PER_TOKEN
    question = f"{_transcript(older, size)}\n\nSummarize the above in under {limit // 8} words."
    try:
        reply = await model.reply(ModelRequest(_SUMMARIZER, [UserMessage(question)]), quiet=True)
        if summary := AssistantMessage(reply.blocks, "").text.strip():
            return summary
        problem = "The model's answer was empty."
    except ModelError as error:
        if error.kind != "other":
            raise
        problem = str(error)
    reporter.warn(f"No summary was made, so an excerpt of the history stands in. {problem}")
    return _transcript(older, limit)


def _transcript(messages: Sequence[Message], size: int) -> str:
    """Plain text of about `size` characters. The longest entries give way first."""
    entries = []
    for message in messages:
        if isinstance(message, UserMessage):
            entries.append(f"User: {message.text}")
        elif isinstance(message, ToolMessage):
            entries.append(f"{'Error' if message.is_error else 'Result'}: {message.text}")
        else:
            entries += [f"Agent: {message.text}"] if message.text else []
            for call in message.calls:
                entries.append(f"Agent calls {call.name} {call.json_args}")
    limit = size
    while limit > _SHORTEST_CLIP and sum(min(len(entry), limit) for entry in entries) > size:
        limit = limit * 3 // 4
    return without_middle("\n\n".join(without_middle(entry, limit) for entry in entries), size)
