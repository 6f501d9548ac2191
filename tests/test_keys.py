"""An API key goes only to the host that it is for."""

from contextlib import closing

import pytest

from edge_heron.remote.endpoint import resolve_endpoint
from tests.support.cli import invoke
from tests.support.judge import Judge, api_error

SECRETS = {
    "OPENAI_API_KEY": "sk-secret-openai",
    "AZURE_OPENAI_API_KEY": "secret-azure",
    "ANTHROPIC_API_KEY": "secret-anthropic",
    "OPENAI_ORG_ID": "secret-organization",
    "OPENAI_PROJECT_ID": "secret-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway-Token: secret-header",
}


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=["sync", "run", "ask"])
def command(request, imported, bench):
    return {
        "sync": ("sync", "--judge", "gpt-6-sol"),
        "run": ("run", "--model", "gpt-6-sol", "--bench", bench, "--limit", 1),
        "ask": ("ask", "--model", "gpt-6-sol", bench / "images/0.png", "何色？"),
    }[request.param]


def test_another_host_gets_no_key_but_the_one_that_is_named(command, judge, monkeypatch):
    monkeypatch.setenv("THEIR_KEY", "their-own-key")
    with closing(Judge()) as other:
        other.reply, answer = lambda body: api_error(401), other.reply
        assert "--api-key-env" in invoke(*command, "--base-url", other.base_url, status=1).stderr
        other.reply = answer
        invoke(*command, "--base-url", other.base_url, "--api-key-env", "THEIR_KEY")
    assert other.requests[-1].headers["authorization"] == "Bearer their-own-key"
    assert "secret" not in str([request.headers for request in other.requests])


def test_the_host_in_openai_base_url_gets_openais_key(command, judge):
    invoke(*command, "--base-url", judge.base_url)
    assert judge.requests[-1].headers["authorization"] == "Bearer sk-secret-openai"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", "sk-secret-openai"),
        ("https://API.OpenAI.com:443/v1", "sk-secret-openai"),
        ("https://api.anthropic.com/v1", "secret-anthropic"),
        ("https://mine.openai.azure.com", "secret-azure"),
        ("https://gateway.test/other", "sk-secret-openai"),
        ("http://api.openai.com/v1", None),
        ("http://api.anthropic.com/v1", None),
        ("http://mine.openai.azure.com", None),
        ("https://api.openai.com.example.test/v1", None),
        ("https://api.openai.com:8443/v1", None),
        ("http://gateway.test/v1", None),
        ("http://localhost:8080/v1", None),
    ],
)
def test_a_key_is_chosen_by_scheme_host_and_port(url, key, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/v1")
    assert resolve_endpoint(url).key == key  # parses only
