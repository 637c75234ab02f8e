"""Open-loop load from one tenant: requests come at a Poisson rate, whatever happens to the earlier ones."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from lib.baton_up import HOST


@dataclass(frozen=True)
class Load:
    key: str
    rate: float  # Requests a second.
    prompt_tokens: int
    output_tokens: int
    priority: int = 0


@dataclass
class Try:
    sent_at: float
    status: int = 0
    token_times: list[float] = field(default_factory=list)
    is_complete: bool = False


async def ask(port: int, load: Load, prompt: list[int], record: Try) -> None:
    fields = {"max_tokens": load.output_tokens, "priority": load.priority, "return_token_ids": True}
    body = json.dumps({"prompt": prompt, "stream": True, "ignore_eos": True, **fields})
    head = f"POST /v1/completions HTTP/1.0\r\nAuthorization: Bearer {load.key}\r\nContent-Length: {len(body)}"
    reader, writer = await asyncio.open_connection(HOST, port)
    try:
        writer.write(f"{head}\r\n\r\n{body}".encode())
        record.status = int((await reader.readline()).split()[1])
        async for line in reader:
            if b'"token_ids":[' in line and b'"token_ids":[]' not in line:
                record.token_times.append(time.perf_counter())
            record.is_complete |= line.startswith(b"data: [DONE]")
    finally:
        writer.close()


async def offer(ports: Sequence[int], load: Load, seconds: float, grace: float = 0) -> list[Try]:
    """Sends to the ports in turn. Requests that are open `grace` seconds after the last has come hang up."""
    chance = random.Random(f"{load}{seconds}")
    tries: list[Try] = []
    tasks: list[asyncio.Task[None]] = []
    due = time.perf_counter()
    end = due + seconds
    while (due := due + chance.expovariate(load.rate)) < end:
        prompt = chance.choices(range(100, 10000), k=load.prompt_tokens)
        await asyncio.sleep(due - time.perf_counter())
        tries.append(Try(time.perf_counter()))
        tasks.append(asyncio.create_task(ask(ports[len(tries) % len(ports)], load, prompt, tries[-1])))
    done, still_open = await asyncio.wait(tasks, timeout=max(end - time.perf_counter(), 0) + grace)
    for task in still_open:
        task.cancel()
    for task in done:
        task.result()
    return tries
