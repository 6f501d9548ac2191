"""An OpenAI-compatible endpoint: its address, its key, and a client that tells it nothing else."""

import ipaddress
import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2
import openai

from edge_heron.remote.transport import BoundedClient
from edge_heron_models.errors import EdgeHeronError

OPENAI_URL = "https://api.openai.com/v1"
CONNECT_TIMEOUT_S = 5.0
_OPENAI_KEY = "OPENAI_API_KEY"
# Hosts that always want a key, and where it is kept.
_KEY_VARIABLES = {
    "https://api.openai.com": _OPENAI_KEY,
    "https://api.anthropic.com": "ANTHROPIC_API_KEY",
    "https://generativelanguage.googleapis.com": "GEMINI_API_KEY",
}
_AZURE_DOMAINS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_AZURE_KEY = "AZURE_OPENAI_API_KEY"
# The SDK would send the operating system, the processor and the Python version with every request.
_DEVICE_HEADERS = ("OS", "Arch", "Runtime", "Runtime-Version")
_PLAIN_HEADERS = ("host", "accept", "connection", "content-", "transfer-", "user-agent", "x-stainless-")


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Free of credentials and of any query, so it can be stored and shown."""
    key: str | None = field(repr=False)
    key_variable: str | None = None
    """Where its key is read from. None for a host that no variable is meant for."""
    query: dict[str, str] = field(repr=False, default_factory=dict)
    azure: bool = False

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def is_private(self) -> bool:
        """On this machine or its own network, where a server may be slow or have a short context."""
        name = urlsplit(self.url).hostname or ""
        try:
            return not ipaddress.ip_address(name).is_global
        except ValueError:
            return "." not in name or name.endswith((".local", ".lan", ".internal", ".home.arpa"))

    @property
    def proxy_variable(self) -> str | None:
        """The variable that names the proxy through which it is reached, if there is one."""
        if self.is_loopback or proxy_bypass(self.host):
            return None
        schemes = (urlsplit(self.url).scheme, "all")
        return next((f"{scheme.upper()}_PROXY" for scheme in schemes if getproxies().get(scheme)), None)

    @property
    def is_loopback(self) -> bool:
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    @property
    def key_remedy(self) -> str:
        if self.key_variable is None:
            return "it was sent no key, so name the variable that holds its key with `api_key_env`"
        return f"{'check' if self.key else 'set'} {self.key_variable}"

    def client(self, timeout_s: float) -> openai.OpenAI:
        if self.key is None and (self.azure or _origin(self.url) in _KEY_VARIABLES):
            if self.key_variable is None:
                raise EdgeHeronError(
                    f"{_AZURE_KEY} goes only to AZURE_OPENAI_ENDPOINT; name the variable that holds the key "
                    f"of {self.host} with `api_key_env`"
                )
            raise EdgeHeronError(
                f"{self.key_variable} is not set; set it, or give `base_url` for another endpoint"
            )
        # Plain HTTP to this machine needs no certificates, and loading them is most of making a client.
        plain = self.is_loopback and self.url.startswith("http:")
        trusted = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True
        try:
            # A captive portal redirects, and must not be handed the request.
            http = BoundedClient(follow_redirects=False, trust_env=not self.is_loopback, verify=trusted)
        except (ValueError, httpx2.InvalidURL):  # not quoted, since a proxy's URL may hold a password
            raise EdgeHeronError(
                "ALL_PROXY, HTTPS_PROXY, HTTP_PROXY or NO_PROXY holds an address that cannot be used; write "
                "a proxy as http://HOST:PORT or socks5://HOST:PORT, or unset the variable"
            ) from None
        if self.key_variable != _OPENAI_KEY:
            http.event_hooks["request"].append(self._own_credentials_only)
        headers: dict[str, Any] = {f"X-Stainless-{name}": openai.omit for name in _DEVICE_HEADERS}
        if self.azure:
            headers["api-key"] = self.key
        return openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",  # the SDK insists on one; local servers ignore it
            max_retries=0,
            timeout=openai.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S),
            default_query=self.query,
            default_headers=headers,
            http_client=http,
        )

    def _own_credentials_only(self, request: httpx2.Request) -> None:
        """The SDK adds what the OPENAI_* variables hold: an organization, a project and custom headers."""
        for name in [name for name in request.headers if not name.startswith(_PLAIN_HEADERS)]:
            del request.headers[name]
        request.headers["authorization"] = f"Bearer {self.key or 'none'}"
        if self.azure and self.key:
            request.headers["api-key"] = self.key

    def redact(self, text: str) -> str:
        """Servers quote a key that they reject. Shorter ones are placeholders, and would match real words."""
        return text.replace(self.key, "[API key]") if self.key and len(self.key) >= 8 else text


def with_overrides(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Request parameters. An override of None takes a default away."""
    if reserved := {"model", "messages", "stream"} & set(overrides):
        raise EdgeHeronError(f"the request's {min(reserved)} cannot be set as a parameter")
    return {name: value for name, value in {**defaults, **overrides}.items() if value is not None}


def resolve_azure(base_url: str | None, key_variable: str | None = None) -> Endpoint:
    if not (given := base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")):
        raise EdgeHeronError("`azure` needs AZURE_OPENAI_ENDPOINT or `base_url`")
    return resolve_endpoint(given, key_variable, azure=True)


def resolve_endpoint(base_url: str | None, key_variable: str | None = None, azure: bool = False) -> Endpoint:
    given = (base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).strip()
    try:
        parts = urlsplit(given)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    # The URL is not quoted, in case it holds a secret.
    if not usable or not given.isprintable():
        raise EdgeHeronError("the base URL must look like http://localhost:8080/v1")
    if parts.username or parts.password:
        raise EdgeHeronError(
            "the base URL must not hold credentials; name the key's variable with `api_key_env`"
        )
    if key_variable is not None and not os.environ.get(key_variable):
        # Not quoted, in case it is the key itself.
        raise EdgeHeronError(
            "`api_key_env` takes the name of an environment variable, and that one is not set"
        )
    azure = azure or (parts.hostname or "").endswith(_AZURE_DOMAINS)
    variable = key_variable or _variable_meant_for(given, azure)
    key = os.environ.get(variable or "", "").strip() or None
    if key and not (key.isascii() and key.isprintable()):
        raise EdgeHeronError(f"{variable} holds characters that no key has; copy it again")
    path = parts.path.rstrip("/") or ("/openai/v1" if azure else "")
    url = f"{parts.scheme}://{parts.netloc.lower()}{path}"
    return Endpoint(url, key, variable, dict(parse_qsl(parts.query)), azure)


def _variable_meant_for(url: str, azure: bool) -> str | None:
    """A key goes to its maker's host, or to the address that its own companion variable gives."""
    origin = _origin(url)
    if not azure:
        is_configured = origin == _origin(os.environ.get("OPENAI_BASE_URL", ""))
        return _KEY_VARIABLES.get(origin) or (_OPENAI_KEY if is_configured else None)
    if configured := os.environ.get("AZURE_OPENAI_ENDPOINT"):
        return _AZURE_KEY if origin == _origin(configured) else None
    return _AZURE_KEY if origin.startswith("https:") and origin.endswith(_AZURE_DOMAINS) else None


def _origin(url: str) -> str:
    """Scheme, host and port. Empty for what is no URL."""
    try:
        parts = urlsplit(url.strip().lower())
    except ValueError:
        return ""
    usual_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"
