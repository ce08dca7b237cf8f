"""A server with OpenAI's API: which of its two protocols to use, and learning its quirks."""

from typing import Any, ClassVar

import openai
from msgspec import structs

from .._failures import ModelError
from .._quirks import AZURE, quirks_shown
from . import chat, responses
from .base import Backend, StreamReader
from .exchange import ModelRequest, OnText, Reply

_NO_SUCH_PATH = (404, 405, 501)
_WITHOUT_REASONING = (
    "On Chat Completions this model takes tools only with its reasoning turned off, so it runs "
    "with reasoning_effort none. It reasons on a server that has the Responses API."
)


class OpenAIBackend(Backend):
    library: ClassVar[Any] = openai

    def key_headers(self, key: str) -> dict[str, str]:
        endpoint = self.settings.endpoint
        # Azure wants a key in a header of its own, and an Entra token, which is a JWT, as usual.
        is_azure_key = AZURE.search(f"{endpoint.url}?{endpoint.query}") and key[:3] != "eyJ"
        return {"authorization": f"Bearer {key}"} | ({"api-key": key} if is_azure_key else {})

    @property
    def _uses_responses(self) -> bool:
        api, quirks = self.settings.api, self.settings.quirks
        if api is None and "no_responses" not in quirks:
            return bool(quirks & {"wants_responses", "tools_or_reasoning"})
        return api == "responses"

    def begin(
        self, request: ModelRequest, on_text: OnText
    ) -> tuple[str, dict[str, Any], StreamReader]:
        if self._uses_responses:
            body = responses.encode(self.settings, request)
            return "/responses", body, responses.ResponsesReader(on_text)
        return "/chat/completions", chat.encode(self.settings, request), chat.ChatReader(on_text)

    async def stream(self, request: ModelRequest, on_text: OnText) -> Reply:
        """Sends the request again for as long as each refusal shows a new quirk."""
        while True:
            known, uses_responses = self.settings.quirks, self._uses_responses
            try:
                reply = await super().stream(request, on_text)
            except ModelError as error:
                shown = quirks_shown(str(error))
                if uses_responses and not self.settings.api and error.status in _NO_SUCH_PATH:
                    shown = frozenset(["no_responses"])
                if shown <= known:
                    raise
                self.settings.quirks |= shown
            else:
                if request.tools and "tools_or_reasoning" in known and not uses_responses:
                    return structs.replace(reply, warning=_WITHOUT_REASONING)
                return reply


BACKEND = OpenAIBackend
