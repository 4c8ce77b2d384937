"""What the two chat APIs are sent, and how their answers are read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evalkit.suite.config import Candidate, Config, OutputField

Json = dict[str, Any]


class Usage(NamedTuple):
    """None is unknown. The input includes both cache counts."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None


class Api(NamedTuple):
    client: str  # a class of the SDK that is named like the api
    url: str
    path: str
    request: Callable[[Candidate, str | None, Json | None, str], Json]
    answer: Callable[[Any], tuple[str | None, str | None]]  # the text, and how the model failed, if it did
    usage: Callable[[Any], Usage]


def dig(value: Any, *path: str | int) -> Any:
    """None where a server left something out, or sent another shape."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def output_schema(config: Config) -> Json:
    """Asks for optional fields too, since OpenAI's strict mode has none."""
    properties = {name: _field_schema(field) for name, field in config.output.items()}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _field_schema(field: OutputField) -> Json:
    if field.type == "label":
        label = {"type": "string", "enum": field.allowed}
        return {"type": "array", "items": label} if field.multiple else label
    if field.type == "confidence":
        return {"type": "number", "description": "From 0 to 1."}  # Anthropic rejects minimum and maximum
    return {"type": ["string", "null"] if field.type == "quote" else "string"}


def _count(reply: Any, *path: str) -> int | None:
    value = dig(reply, "usage", *path)
    return value if type(value) is int and 0 <= value < 2**40 else None


def _text(content: Any) -> str | None:
    if content is None or isinstance(content, str):
        return content
    return "".join(block["text"] for block in content if block["type"] == "text") or None


def _openai_request(config: Candidate, prompt: str | None, schema: Json | None, ticket: str) -> Json:
    system = [{"role": "system", "content": prompt}] if prompt else []
    body = {
        "model": config.model,
        "messages": [*system, {"role": "user", "content": ticket}],
        **config.params,
    }
    if schema:
        contract = {"name": "output", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": contract}
    return body


def _openai_answer(reply: Any) -> tuple[str | None, str | None]:
    choice = reply["choices"][0]
    text, refusal = _text(choice["message"].get("content")), _text(choice["message"].get("refusal"))
    if refusal:
        return text or refusal, "refused"
    return text, {"length": "cut_off", "content_filter": "refused"}.get(choice.get("finish_reason"))


def _openai_usage(reply: Any) -> Usage:
    cached = _count(reply, "prompt_tokens_details", "cached_tokens")
    return Usage(_count(reply, "prompt_tokens"), _count(reply, "completion_tokens"), cached)


def _anthropic_request(config: Candidate, prompt: str | None, schema: Json | None, ticket: str) -> Json:
    messages = [{"role": "user", "content": ticket}]
    body = {"model": config.model, "messages": messages, "max_tokens": 4096, **config.params}
    if prompt:
        body["system"] = prompt
    if schema:
        contract = {"type": "json_schema", "schema": schema}
        body["output_config"] = {**config.params.get("output_config", {}), "format": contract}
    return body


def _anthropic_answer(reply: Any) -> tuple[str | None, str | None]:
    kinds = {"max_tokens": "cut_off", "model_context_window_exceeded": "cut_off", "refusal": "refused"}
    return _text(reply["content"]), kinds.get(reply.get("stop_reason"))


def _anthropic_usage(reply: Any) -> Usage:
    read, written = _count(reply, "cache_read_input_tokens"), _count(reply, "cache_creation_input_tokens")
    fresh = _count(reply, "input_tokens")
    total = None if fresh is None else fresh + (read or 0) + (written or 0)
    return Usage(total, _count(reply, "output_tokens"), read, written)


APIS = {
    "openai": Api(
        "AsyncOpenAI",
        "https://api.openai.com/v1",
        "/chat/completions",
        _openai_request,
        _openai_answer,
        _openai_usage,
    ),
    "anthropic": Api(
        "AsyncAnthropic",
        "https://api.anthropic.com",
        "/v1/messages",
        _anthropic_request,
        _anthropic_answer,
        _anthropic_usage,
    ),
}
