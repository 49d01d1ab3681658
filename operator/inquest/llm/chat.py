"""Requests to a model, through LangChain, within the run's limits and the day's.

The providers' clients are told not to retry, so that every request passes here and is counted.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import langsmith
from langchain.chat_models import init_chat_model
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from tenacity import Retrying, retry_if_exception, stop_after_attempt, stop_before_delay, wait_chain, wait_fixed

from inquest.llm import schemas
from inquest.llm.ledger import Ledger
from inquest.resource.diagnosis import ModelUse
from inquest.settings.model import ModelSettings

BYTES_PER_TOKEN = 3
"""Telemetry is dense in names and numbers; prose has about four."""
RETRY_WAITS = (0.5, 2.0)
"""Enough for a blip. The rules' answer should not wait for an outage to end."""

T = TypeVar("T")


class Stop(Exception):
    """The model can do no more in this run. The message goes into the status."""


class TooLong(Exception):
    """The request does not fit the model's context."""


class Rejected(Exception):
    """The server does not take this kind of request."""


def tokens(*parts: object) -> int:
    """An estimate, on the high side. Only the server knows its tokeniser."""
    return sum(len(str(part).encode(errors="replace")) for part in parts) // BYTES_PER_TOKEN + 1


def size(messages: Sequence[BaseMessage]) -> int:
    return sum(tokens(message.content, getattr(message, "tool_calls", "")) + 4 for message in messages)


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises TimeoutError. A client's own timeout restarts with each byte, so it does not stop a server that drips."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(max(seconds, 0))


def _connect(settings: ModelSettings) -> BaseChatModel:
    # Tracing would send telemetry to a third party if a variable happened to be set.
    langsmith.configure(enabled=False)
    provider, _, model = (settings.name or "").partition(":")
    options: dict[str, Any] = {"max_tokens": settings.reply_tokens, "max_retries": 0, "timeout": settings.timeout}
    if settings.api_key:
        options["api_key"] = settings.api_key.get_secret_value().strip()
    if settings.base_url:
        options["base_url"] = settings.base_url
        if f"{provider.upper()}_API_KEY" not in os.environ:
            options.setdefault("api_key", "unused")  # The clients insist on a key; a local server needs none.
    options.update(settings.options)
    chat: BaseChatModel = init_chat_model(model, model_provider=provider, **options)
    return chat


class Chat:
    def __init__(self, settings: ModelSettings, ledger: Ledger) -> None:
        self._settings, self._ledger = settings, ledger
        try:
            self._model = _connect(settings)
        except Exception as error:
            raise Stop(f"Cannot use {settings.name}: {self._explain(error)}") from error

    def ask(
        self,
        messages: Sequence[BaseMessage],
        *,
        tools: list[schemas.Schema],
        schema: schemas.Schema | None,
        use: ModelUse,
        deadline: float,
    ) -> AIMessage:
        """One reply, bound to the schema if there is one, and otherwise free to call the tools."""
        model = self._model.bind(response_format=schema) if schema else self._model.bind_tools(tools)
        sent = size(messages) + tokens(json.dumps(tools))

        def may_pass(error: BaseException) -> bool:
            return getattr(error, "is_retryable", False) and use.calls < self._settings.max_calls

        try:
            return Retrying(
                retry=retry_if_exception(may_pass),
                wait=wait_chain(*map(wait_fixed, (*RETRY_WAITS, 0))),
                stop=stop_after_attempt(len(RETRY_WAITS) + 1) | stop_before_delay(deadline - time.monotonic()),
                reraise=True,
            )(self._paid, lambda: model.invoke(list(messages)), sent, use, deadline)
        except (Stop, TimeoutError):
            raise
        except Exception as error:
            status, why = getattr(error, "status_code", None), self._explain(error)
            refused = status in (400, 413, 422)
            # Compatible servers word it in many ways, of which LangChain knows a few.
            if isinstance(error, ContextOverflowError) or status == 413 or (refused and "context" in why.lower()):
                raise TooLong(why) from error
            if refused:
                raise Rejected(why) from error
            if time.monotonic() >= deadline:
                raise TimeoutError from error
            hint = " Check model.api_key." if status in (401, 403) else ""
            raise Stop(f"The request to the model failed: {why}{hint}") from error

    def _paid(self, request: Callable[[], AIMessage], sent: int, use: ModelUse, deadline: float) -> AIMessage:
        limits = self._settings
        reserved = sent + limits.reply_tokens
        if use.calls >= limits.max_calls:
            raise Stop(f"It reached model.max_calls ({limits.max_calls}).")
        if use.input_tokens + use.output_tokens + reserved > limits.max_tokens:
            raise Stop(f"Another request could exceed model.max_tokens ({limits.max_tokens}).")
        if time.monotonic() >= deadline:
            raise TimeoutError
        if not self._book(reserved, limits.daily_tokens):
            raise Stop(f"Another request could exceed model.daily_tokens ({limits.daily_tokens}).")
        use.calls += 1
        # Unless the server says otherwise, all that was reserved counts as spent: it may still be working.
        received = limits.reply_tokens
        try:
            reply = within(deadline - time.monotonic(), request)
            usage = reply.usage_metadata
            sent, received = (usage["input_tokens"], usage["output_tokens"]) if usage else (sent, size([reply]))
            return reply
        except Exception as error:
            if cut_off := getattr(error, "completion", None):  # OpenAI's client raises if JSON meets reply_tokens.
                sent = cut_off.usage.prompt_tokens if cut_off.usage else sent
                return AIMessage("[cut off]")
            if hasattr(error, "status_code") or _never_arrived(error):
                sent = received = 0
            raise
        finally:
            use.input_tokens += sent
            use.output_tokens += received
            self._book(sent + received - reserved)

    def _book(self, amount: int, limit: int | None = None) -> bool:
        try:
            return self._ledger.add(amount, limit)
        except Exception as error:
            if limit is None:
                return False  # The reservation stands. A reply that was paid for is not thrown away.
            raise Stop(f"Today's tokens cannot be counted, so the model is not called: {error}") from error

    def _explain(self, error: Exception) -> str:
        """Servers echo the key that they refuse."""
        text = " ".join(str(error).split()) or type(error).__name__
        provider = (self._settings.name or "").partition(":")[0]
        key = self._settings.api_key
        secret = (key.get_secret_value() if key else os.environ.get(f"{provider.upper()}_API_KEY", "")).strip()
        return (text.replace(secret, "[key]") if secret else text)[:400]


def _never_arrived(error: Exception) -> bool:
    return type(error.__cause__).__name__ == "ConnectError" or (
        isinstance(error.__cause__, Exception) and _never_arrived(error.__cause__)
    )
