"""The language model and its limits."""

from typing import Literal

from pydantic import Field, JsonValue, SecretStr, field_validator

from inquest.settings.base import Seconds, Section


class ModelSettings(Section):
    """The language model and its limits."""

    name: str | None = None
    """The model, as `provider:model`. If absent, the rules work alone and nothing leaves the cluster."""
    base_url: str | None = None
    """The address of a compatible server, such as `http://vllm:8000/v1`. If absent, the provider's own."""
    api_key: SecretStr | None = None
    """The key. If absent, the provider's usual variable, such as `OPENAI_API_KEY`."""
    always: bool = False
    """Call the model in every run, not only when the rules cannot confirm."""
    mode: Literal["loop", "oneshot"] = "loop"
    """`loop` lets the model query the evidence; `oneshot` makes one call, for small or costly models."""
    driver: Literal["auto", "tools", "json"] = "auto"
    """Tool calls or schema-bound JSON. `auto` starts with tool calls, and turns to JSON if they do not work."""
    leads: bool = True
    """Show the model what the rules suspect."""
    runbooks: bool = True
    """Let the model read the runbooks."""
    max_calls: int = Field(12, ge=1)
    """Requests to the model in one run, retries included."""
    max_tokens: int = Field(60_000, ge=1)
    """Tokens in one run, sent and received."""
    timeout: Seconds = Field(120.0, gt=0)
    """How long the model and its queries may take in one run."""
    daily_tokens: int = Field(2_000_000, ge=0)
    """Tokens in a UTC day, over all runs and replicas."""
    context_tokens: int = Field(16_000, ge=2_000)
    """The token limit for one request and its reply. It is halved whenever the server refuses that size."""
    reply_tokens: int = Field(2_000, ge=64)
    """The longest reply, a reasoning model's thoughts included."""
    options: dict[str, JsonValue] = Field({})
    """Extra arguments for LangChain's chat model, such as `temperature` or `extra_body`."""

    @field_validator("name")
    @classmethod
    def _has_provider(cls, name: str | None) -> str | None:
        if name and not all(name.partition(":")):
            raise ValueError("write it as provider:model, such as openai:gpt-5")
        return name or None
