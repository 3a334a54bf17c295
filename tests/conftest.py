import pytest

from support.endpoint import ScriptedEndpoint


@pytest.fixture
def serve():
    """`serve(script)` starts a scripted endpoint that lasts until the test ends."""
    started = []

    def start(script, **options):
        started.append(ScriptedEndpoint(script, **options))
        return started[-1]

    yield start
    for endpoint in started:
        endpoint.close()
