"""How fast `burnish serve` is, and whether it grows: many clients, against a stand-in model of known delay.

    python benchmarks/serving.py [--clients 64] [--delay 0.2] [--requests 50000] [--route /run]

The server is the real command with its defaults and a log, in a process of its own. The clients and the stand-in
share one event loop, so that they leave it a core. Memory is read from /proc, so this needs Linux.
The ideal is clients / delay. Where the machine's load is over its number of cores, only CPU time and memory hold.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import burnish
from burnish.text.tables import as_markdown

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.served import Served
from support.worlds import write_task


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, json.loads(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))


def message(first_line, document):
    body = json.dumps(document)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{first_line}\r\n{headers}\r\n\r\n{body}".encode()


async def stand_in(delay):
    """Start a model that answers every row rightly after `delay`, and return its URL."""

    async def converse(reader, writer):
        try:
            while True:
                _, body = await read_message(reader)
                await asyncio.sleep(delay)
                text = f"code-{7 * int(body['messages'][-1]['content'].split()[-1])}"
                choice = {"message": {"content": text}, "finish_reason": "stop"}
                usage = {"prompt_tokens": 20, "completion_tokens": 2}
                writer.write(message("HTTP/1.1 200 OK", {"choices": [choice], "usage": usage}))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=512)
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


async def load(server, route, clients, numbers):
    """Each request's seconds. Every query is a new one, and every answer is checked."""
    latencies, numbers = [], iter(numbers)

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for number in numbers:
            text, sent = f"item {number}", time.perf_counter()
            body = {"question": text} if route == "/run" else {"messages": [{"role": "user", "content": text}]}
            writer.write(message(f"POST {route} HTTP/1.1", body))
            _, reply = await read_message(reader)
            latencies.append(time.perf_counter() - sent)
            assert reply.get("outputs", reply) == {"answer": f"code-{7 * number}"}, reply
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return latencies


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def cpu_seconds(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def measure(clients, delay, requests, route="/run", parts=5):
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def finished(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    table = [["Requests", "A second", "Of the ideal", "Median ms", "99th percentile ms", "CPU ms each", "MB", "Load"]]
    with tempfile.TemporaryDirectory() as name:
        folder, search = Path(name), {"programs": "direct", "optimizers": []}
        burnish.compile(write_task(folder, finished(stand_in(delay)), rows=30, search=search), folder / "run")
        with Served(folder / "run", "--log", folder / "log.jsonl") as server:
            for start in range(0, requests, size := requests // parts):
                began, used = time.perf_counter(), cpu_seconds(server.process)
                latencies = finished(load(server, route, clients, range(start, start + size)))
                rate, marks = size / (time.perf_counter() - began), statistics.quantiles(latencies, n=100)
                speed = [f"{rate:.0f}", f"{rate * delay / clients:.1%}", *(f"{1000 * marks[i]:.0f}" for i in (49, 98))]
                cpu = f"{1000 * (cpu_seconds(server.process) - used) / size:.2f}"
                machine = [f"{resident_megabytes(server.process):.1f}", f"{os.getloadavg()[0]:.1f}"]
                table.append([f"{start + size:,}", *speed, cpu, *machine])
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--delay", type=float, default=0.2)
    parser.add_argument("--requests", type=int, default=50_000)
    parser.add_argument("--route", choices=["/run", "/v1/chat/completions"], default="/run")
    print(as_markdown(measure(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
