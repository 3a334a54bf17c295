"""The embedded engine's process: it serves one GGUF file until its standard input closes.

It is run as a script, and imports nothing of burnish, so that it starts at once. It reads one line of JSON, the
arguments of `serve`, and answers with one line, the server's address.
"""

import json
import os
import shutil
import signal
import sys


def serve(weights: str, streams: int, context: int, threads: int, key: str, scratch: str) -> None:
    import xllamacpp

    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # nobody reads the pipe after the first line, so a library that printed to it would block
    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.n_parallel = streams
    params.n_ctx = context * streams
    params.n_threads_http = streams + 2
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.cache_ram_mib = 2048
    params.slot_save_path = scratch + os.sep
    params.verbosity = 0
    params.warmup = False
    # The engine listens on a loopback port, where other users of the machine could reach it.
    params.hostnames, params.port, params.ui, params.api_keys = ["127.0.0.1"], 0, False, [key]
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        print(error, file=parent, flush=True)
    else:
        print(server.listening_address, file=parent, flush=True)
        sys.stdin.read()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # tearing a server down mid-call is unsafe


if __name__ == "__main__":
    # Ctrl-C reaches this process too, but the calls in flight are the parent's to finish or to drop.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    serve(**json.loads(sys.stdin.readline()))
