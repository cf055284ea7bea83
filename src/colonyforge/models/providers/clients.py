"""Each provider's client, set up from the environment. SDKs are imported only when used."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from colonyforge.models.connection import Connection
from colonyforge.models.exchange import unavailable
from colonyforge.models.openai import DEFAULT_URL

if TYPE_CHECKING:
    from pydantic_ai.models import Model

# The library guesses from a model's name what it supports. We ask, and adapt if it says no.
_TRY_EVERYTHING: Any = {"supports_json_schema_output": True}


class Provider(Struct, frozen=True):
    open: Callable[[str], tuple[Model[Any], Connection]]
    # Where it would close a free-form object, and so force it to be empty, ask in words instead.
    strict_only: bool = False
    # Given no limit for Claude, the library asks for the most that it can write, as a stream.
    default_max_tokens: int | None = None


def _setting(*variables: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


def _required(*variables: str) -> str:
    if value := _setting(*variables):
        return value
    raise unavailable(f"{variables[0]} is not set. Set it, or choose another model.", outage=False)


def _connect(url_variable: str, default_url: str, *key_variables: str) -> tuple[Connection, str]:
    url = _setting(url_variable) or default_url or _required(url_variable)
    key = _required(*key_variables)
    in_use = next(name for name in key_variables if _setting(name))
    return Connection(url, key, url_variable=url_variable, key_variable=in_use), key


def _anthropic(name: str) -> tuple[Model[Any], Connection]:
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from colonyforge.models.providers.relay import http_client

    connection, key = _connect(
        "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "ANTHROPIC_API_KEY"
    )
    url = connection.address.removesuffix("/v1")
    provider = AnthropicProvider(api_key=key, base_url=url, http_client=http_client())
    provider.client.max_retries = 0
    # Later versions of the API take no temperature, which a colony's culture may set.
    version = AnthropicModelSettings(extra_headers={"anthropic-version": "2023-06-01"})
    model = AnthropicModel(name, provider=provider, profile=_TRY_EVERYTHING, settings=version)
    return model, connection


def _google(name: str) -> tuple[Model[Any], Connection]:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    from colonyforge.models.providers.relay import http_client

    connection, key = _connect(
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_API_KEY",
        "GEMINI_API_KEY",
    )
    provider = GoogleProvider(api_key=key, base_url=connection.address, http_client=http_client())
    return GoogleModel(name, provider=provider, profile=_TRY_EVERYTHING), connection


def _azure(name: str) -> tuple[Model[Any], Connection]:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.azure import AzureProvider

    from colonyforge.models.providers.relay import http_client

    connection, key = _connect("AZURE_OPENAI_ENDPOINT", "", "AZURE_OPENAI_API_KEY")
    url = connection.address
    if not url.endswith("/v1") and not _setting("OPENAI_API_VERSION"):
        url = f"{url.removesuffix('/openai')}/openai/v1"  # the API that needs no version
    provider = AzureProvider(azure_endpoint=url, api_key=key, http_client=http_client())
    provider.client.max_retries = 0
    return OpenAIChatModel(name, provider=provider, profile=_TRY_EVERYTHING), connection


def _responses(name: str) -> tuple[Model[Any], Connection]:
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    from colonyforge.models.providers.relay import http_client

    connection, key = _connect("OPENAI_BASE_URL", DEFAULT_URL, "OPENAI_API_KEY")
    provider = OpenAIProvider(api_key=key, base_url=connection.address, http_client=http_client())
    provider.client.max_retries = 0
    # This API alone keeps replies unless it is told not to.
    unstored = OpenAIResponsesModelSettings(openai_store=False)
    model = OpenAIResponsesModel(
        name, provider=provider, profile=_TRY_EVERYTHING, settings=unstored
    )
    return model, connection


def _bedrock(name: str) -> tuple[Model[Any], Connection]:
    import boto3  # type: ignore[import-untyped]
    from botocore.config import Config  # type: ignore[import-untyped]
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    from colonyforge.models.providers.relay import send_for_boto

    session = boto3.Session(region_name=_setting("AWS_REGION") or None)
    token = _setting("AWS_BEARER_TOKEN_BEDROCK")
    region = session.region_name or _required("AWS_REGION")
    if not token and session.get_credentials() is None:
        _required("AWS_ACCESS_KEY_ID")
    config = Config(retries={"total_max_attempts": 1})
    client = session.client("bedrock-runtime", region_name=region, config=config)
    client.meta.events.register("before-send.bedrock-runtime", send_for_boto)
    connection = Connection(
        client.meta.endpoint_url,
        token or _setting("AWS_SECRET_ACCESS_KEY"),
        url_variable="AWS_REGION or AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        key_variable="AWS_BEARER_TOKEN_BEDROCK" if token else "AWS_PROFILE or AWS_ACCESS_KEY_ID",
    )
    provider = BedrockProvider(bedrock_client=client)
    return BedrockConverseModel(name, provider=provider, profile=_TRY_EVERYTHING), connection


PROVIDERS = {
    "anthropic": Provider(_anthropic, strict_only=True, default_max_tokens=8192),
    "azure": Provider(_azure),
    "bedrock": Provider(_bedrock, strict_only=True, default_max_tokens=4096),
    "gemini": Provider(_google),
    "google": Provider(_google),
    "openai-responses": Provider(_responses),
}
