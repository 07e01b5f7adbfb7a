"""The conversation with a server that speaks OpenAI's chat protocol. There is no default host."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar
from urllib.parse import urlsplit

from rowgate.errors import RowgateError
from rowgate.secrets import MASK, redact

Message = dict[str, str]
Answer = TypeVar("Answer")

_PATIENCE_SECONDS = 180


class Model:
    def __init__(self, url: str | None, name: str | None, key: str | None) -> None:
        url = url or os.environ.get("ROWGATE_MODEL_URL") or os.environ.get("OPENAI_BASE_URL")
        if not url:
            fix = "Give --url, such as http://localhost:11434/v1 for Ollama, or set ROWGATE_MODEL_URL."
            raise RowgateError("No model server is named, and there is no default.", fix)
        self._where = redact(url)
        try:
            address = urlsplit(url)
            is_url = address.scheme in ("http", "https") and address.hostname and address.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise RowgateError(f"`{self._where}` is not a server's URL.", "Write it like http://localhost:11434/v1.")
        if not find_spec("openai"):
            raise RowgateError("`draft` needs an extra that is not installed.", "Run: pip install 'rowgate[draft]'")
        import openai

        # OpenAI's key is for OpenAI, or for the server that it was set beside: no other gets it.
        theirs = address.hostname == "api.openai.com" or url == os.environ.get("OPENAI_BASE_URL")
        self._key = key or os.environ.get("ROWGATE_MODEL_KEY") or (os.environ.get("OPENAI_API_KEY") if theirs else None)
        base = url.rstrip("/").removesuffix("/chat/completions") if address.path.strip("/") else url.rstrip("/") + "/v1"
        self._client = openai.OpenAI(base_url=base, api_key=self._key or "none", timeout=_PATIENCE_SECONDS)
        self.name = name or os.environ.get("ROWGATE_MODEL") or self._only_model()

    def ask(self, messages: list[Message]) -> str:
        options: Any = {"model": self.name, "messages": messages}
        return self._call(lambda: self._client.chat.completions.create(**options).choices[0].message.content or "")

    def _only_model(self) -> str:
        names = self._call(lambda: [model.id for model in self._client.models.list()])
        if len(names) != 1:
            offer = f" The server has: {', '.join(names[:20])}." if names else ""
            raise RowgateError("No model is named.", f"Give --model, or set ROWGATE_MODEL.{offer}")
        return names[0]

    def _call(self, request: Callable[[], Answer]) -> Answer:
        import openai

        try:
            return request()
        except openai.APITimeoutError:
            cause, fix = f"did not answer in {_PATIENCE_SECONDS} seconds.", "Try a smaller model."
        except openai.APIConnectionError:
            cause, fix = "cannot be reached.", "Is it running, and is the URL right?"
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            cause, fix = "wants another key.", "Set ROWGATE_MODEL_KEY."
        except openai.APIStatusError as error:
            said = error.body.get("message", "") if isinstance(error.body, dict) else ""
            said = str(said).replace(self._key, MASK) if self._key else str(said)
            cause, fix = f"answered {error.status_code}. {said[:300]}".strip(), "Check --url and --model."
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            cause, fix = "does not answer in OpenAI's protocol.", "The URL usually ends in /v1."
        raise RowgateError(f"The server at {self._where} {cause}", fix)
