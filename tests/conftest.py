import signal

import pytest

from support.endpoint import ScriptedEndpoint

# A shell's background job ignores Ctrl-C, and so would every process that a test starts in order to interrupt it.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
