"""The agent's loop. A turn is an actor: one model call, then the tool calls that it asks for."""

from ariadne_kit.runtime import current_actor, open_actor
from ariadne_kit.text import counted

from ._backends.exchange import ModelRequest, Reply, tokens
from ._calls import Toolbox
from ._compaction import compact
from ._events import MessageCompleted, Observation, StatusChanged, TurnCompleted
from ._failures import ContextOverflow, ModelError, StaleThinking
from ._history import AssistantMessage, UserMessage, without_thinking
from ._model import ModelInUse

# The share of the window at which to compact. The rest is for the reply, and for a low estimate.
_COMPACT_AT = 0.8
_MALFORMED_TURNS = 3
_CONTINUATIONS = 2
_GO_ON = "The output limit cut your reply short. Continue from exactly where it stopped."
_GO_ON_IF_CUT = "Your reply may have been cut short. If so, continue from exactly where it stopped."


class Turns:
    def __init__(self, model: ModelInUse, toolbox: Toolbox, system: str, limit: int | None) -> None:
        self.taken = 0
        self.answer: str | None = None
        """Set once the run is complete."""
        self._model = model
        self._toolbox = toolbox
        self._conversation = toolbox.conversation
        self._reporter = toolbox.reporter
        self._system = system
        self._limit = limit
        self._cut_short: list[str] = []
        self._malformed_turns = 0

    async def run(self) -> None:
        """Take turns until there is an answer or one is cancelled. Raises ModelError."""
        while self.answer is None:
            if self.taken == self._limit:
                message = f"The run reached its limit of {counted(self.taken, 'turn')}."
                raise ModelError("turn_limit", message)
            self.taken += 1
            self._conversation.turn += 1
            self._reporter.turn = self._conversation.turn
            failure = None
            async with open_actor(f"turn/{self._conversation.turn}") as turn:
                try:
                    await self._take_turn()
                except ModelError as error:  # An outcome, not a crash of the actor.
                    failure = error
            if failure:
                raise failure
            if turn.cancel_reason:
                current_actor().cancel(turn.cancel_reason)
                return

    async def _take_turn(self) -> None:
        emit = self._reporter.emit
        await self._toolbox.refresh()
        reply = await self._ask()
        message = AssistantMessage(reply.blocks, self._model.settings.model)
        calls = message.calls
        if reply.reasoning:
            emit(Observation(kind="reasoning", text=reply.reasoning))
        if reply.stop == "refusal":
            said = filter(
                None, ["The provider refused to answer.", reply.explanation, message.text]
            )
            raise ModelError("other", " ".join(said))
        if reply.stop == "unknown":
            self._reporter.warn_once(
                reply.reason,
                f"The server ended a reply for the unknown reason {reply.reason!r}, "
                "so the reply may be incomplete.",
            )
        # A server that gives an unknown reason even for the rest of a reply may know no other.
        is_whole = reply.stop == "finished" or (reply.stop == "unknown" and bool(self._cut_short))
        final = is_whole and not calls
        if message.text.strip():
            emit(MessageCompleted(message=message.text, final=final))
        if message.text.strip() or calls:
            self._conversation.messages.append(message)
        if calls:
            self._cut_short.clear()
            await self._toolbox.run(calls)
        elif final:
            self.answer = "".join([*self._cut_short, message.text])
            if not self.answer.strip():
                self._reporter.warn("The model ended the run without an answer.")
        elif reply.stop == "unknown":
            self._cut_short.append(message.text)
            self._conversation.messages.append(UserMessage(_GO_ON_IF_CUT, synthetic=True))
        else:
            self._ask_for_the_rest(message.text)
        emit(TurnCompleted(tool_calls=len(calls), final=final))

        only_malformed = bool(calls) and all(call.malformed for call in calls)
        self._malformed_turns = self._malformed_turns + 1 if only_malformed else 0
        if self._malformed_turns == _MALFORMED_TURNS:
            problem = f"The model's tool arguments were unreadable {_MALFORMED_TURNS} turns running"
            raise ModelError("other", f"{problem}: {calls[-1].malformed}")
        if not final:
            await self._toolbox.save()

    def _ask_for_the_rest(self, text: str) -> None:
        if len(self._cut_short) == _CONTINUATIONS:
            message = f"The output limit cut the reply short {_CONTINUATIONS + 1} times running."
            raise ModelError("token_limit", f"{message} Raise max_output_tokens.")
        self._cut_short.append(text)
        self._reporter.warn("The output limit cut the reply short; asking for the rest.")
        self._conversation.messages.append(UserMessage(_GO_ON, synthetic=True))

    def _request(self) -> ModelRequest:
        return ModelRequest(self._system, tuple(self._conversation.messages), self._toolbox.offered)

    async def _ask(self) -> Reply:
        settings = self._model.settings
        expected = self._request().tokens + self._conversation.uncounted_tokens
        if expected > settings.context_window * _COMPACT_AT:
            await self._compact()
        try:
            return await self._ask_once()
        except ContextOverflow as overflow:
            settings.context_window = overflow.window or settings.context_window
            # The server may not say what its window is, only that this was too much.
            if not await self._compact(at_most=self._request().tokens):
                advice = "Nothing can be compacted: shorten the prompt, or use a larger context."
                raise ModelError("other", f"{overflow} {advice}") from None
        return await self._ask_once()

    async def _ask_once(self) -> Reply:
        request = self._request()
        self._reporter.emit(StatusChanged(status="thinking"))
        try:
            reply = await self._model.reply(request)
        except StaleThinking:
            # This follows a compaction, or a change to AGENTS.md or to the tools.
            self._conversation.messages = without_thinking(request.messages)
            detail = "The provider no longer accepts the earlier thinking, so it is left out."
            self._reporter.emit(StatusChanged(status="retrying", detail=detail))
            request = self._request()
            reply = await self._model.reply(request)
        if counted_by_server := reply.usage.input_tokens:
            self._conversation.uncounted_tokens = max(0, counted_by_server - request.tokens)
        return reply

    async def _compact(self, at_most: int | None = None) -> bool:
        messages = self._conversation.messages
        window = self._model.settings.context_window
        window = min(window, at_most or window)
        fixed = self._request().tokens - tokens(messages)
        shorter = await compact(messages, window, fixed, self._model, self._reporter)
        if shorter is None:
            return False
        self._conversation.messages = shorter
        self._conversation.uncounted_tokens = 0
        return True
