import os
import socket

import pytest

from support.contract import KNOWS, PROREFINE, compile_with
from support.endpoint import ScriptedEndpoint
from support.services import KEY, Service

# The variables that DSPy reads for a key and a server, where they are not PROVIDER_API_KEY and PROVIDER_BASE_URL.
# A cloud provider must always have its key: with none, DSPy looks for the login of the machine that it runs on.
VARIABLES = {"AZURE": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT")}
PATHS = {"GEMINI": "/v1beta", "AZURE": ""}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """These tests name real providers, so a wrong route must fail here and reach nobody."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A request was about to go to {host}.")
        return resolve(host, *arguments, **options)

    def no_login(policy, *arguments, **options):
        pytest.fail(f"{policy.provider} has no key, and its cloud's credential chain was about to be used.")

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setattr("dspy._vendor.lm15.cloud.chains.credential_provider", no_login)
    monkeypatch.setattr("lm15.cloud.chains.credential_provider", no_login)
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_BASE_URL", "_API_BASE", "_API_KEY", "_ENDPOINT")):
            monkeypatch.delenv(name)


@pytest.fixture
def stand_in(monkeypatch):
    """`stand_in(model, script, *rules)` starts a Service, and returns it with the `models` entry that reaches it.

    A provider's model is led there by that provider's variables, and any other by `base_url`.
    """
    started = []

    def start(model, script, *rules, kind=Service, **options):
        started.append(service := kind(script, *rules, **options))
        provider = model.rpartition("/")[0].partition("/")[0].upper()
        key_variable, url_variable = VARIABLES.get(provider, (f"{provider or 'SIM'}_API_KEY", f"{provider}_BASE_URL"))
        monkeypatch.setenv(key_variable, KEY)
        if not provider:
            return service, {"model": model, "base_url": service.url, "api_key_env": "SIM_API_KEY"}
        monkeypatch.setenv(url_variable, service.origin + PATHS.get(provider, "/v1"))
        return service, {"model": model}

    yield start
    for service in started:
        service.close()


@pytest.fixture(scope="session")
def elsewhere(tmp_path_factory):
    """A run against a server with no habits, whose export has to learn those of any other."""
    folder = tmp_path_factory.mktemp("elsewhere")
    with ScriptedEndpoint(KNOWS) as plain:
        compile_with(folder, {"model": "sim", "base_url": plain.url}, PROREFINE)
    return folder
