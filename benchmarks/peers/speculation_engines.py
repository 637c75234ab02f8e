"""Asks baton and llama-server for the same completions. Both get the prompt as token ids."""

import http.client
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from lib.baton_up import HOST, Cluster
from lib.timed_streams import stream_together
from lib.turns import Answer


@dataclass(frozen=True)
class Task:
    prompt: list[int]
    max_tokens: int
    temperature: float = 0
    seed: int = 0
    schema: Mapping[str, object] | None = None
    prediction: str = ""


def sampling_of(task: Task) -> dict[str, object]:
    """The servers' defaults differ, so every filter is turned off by name."""
    return {"temperature": task.temperature, "seed": task.seed, "top_k": 0, "top_p": 1, "min_p": 0}


class Baton:
    """No request has a tenant or a cache_salt, so none drafts from an earlier answer."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    def post(self, path: str, body: Mapping[str, object]) -> Any:
        with closing(http.client.HTTPConnection(HOST, self.cluster.port)) as connection:
            connection.request("POST", path, json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"baton answered {response.status}: {response.read().decode()}")
            return json.load(response)

    def chat_prompt(self, question: str) -> list[int]:
        messages = [{"role": "system", "content": "You are helpful."}, {"role": "user", "content": question}]
        return list(self.post("/tokenize", {"messages": messages})["tokens"])

    def continued(self, prompts: Sequence[list[int]], length: int) -> list[list[int]]:
        """Returns each prompt with the start of an answer at temperature 1, as `length` tokens in all."""
        sampling = [
            {
                "temperature": 1,
                "seed": seed,
                "min_new_tokens": length - len(prompt),
                "max_new_tokens": length - len(prompt),
            }
            for seed, prompt in enumerate(prompts)
        ]
        answers = self.post("/generate", {"input_ids": prompts, "sampling_params": sampling})
        return [prompt + answer["output_ids"] for prompt, answer in zip(prompts, answers, strict=True)]

    @staticmethod
    def body_of(task: Task) -> dict[str, object]:
        body = {"prompt": task.prompt, "max_tokens": task.max_tokens, **sampling_of(task)}
        if task.schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": task.schema},
            }
        if task.prediction:
            body["prediction"] = {"type": "content", "content": task.prediction}
        return body | {"stream_options": {"include_usage": True}}

    def answer(self, tasks: Sequence[Task]) -> list[Answer]:
        answers = []
        for stream in stream_together(self.cluster.port, "/v1/completions", list(map(self.body_of, tasks))):
            *events, last = stream.events()
            text = "".join(event["choices"][0]["text"] for event in events)
            was_cut = events[-1]["choices"][0]["finish_reason"] == "length"
            tokens = last["usage"]["completion_tokens"]
            answers.append(Answer(text, tokens, stream.first_event_at, stream.ended_at, was_cut))
        return answers

    def drafts(self) -> tuple[Counter[str], Counter[str]]:
        """Returns the tokens that have been drafted, and those that were accepted, by source."""
        metrics = self.cluster.metrics()

        def by_source(name: str) -> Counter[str]:
            series = re.findall(rf'^{name}{{.*source="(\w+)"}} (.*)$', metrics, re.MULTILINE)
            return Counter({source: int(float(count)) for source, count in series})

        return by_source("baton_draft_tokens_total"), by_source("baton_accepted_draft_tokens_total")


class LlamaServer:
    def __init__(self, port: int) -> None:
        self.port = port

    @staticmethod
    def body_of(slot: int, task: Task) -> dict[str, object]:
        """Each stream keeps to one slot, which caches its prompt."""
        body = {"prompt": task.prompt, "n_predict": task.max_tokens, "id_slot": slot, **sampling_of(task)}
        return body | ({"json_schema": task.schema} if task.schema else {})

    def answer(self, tasks: Sequence[Task]) -> list[Answer]:
        answers = []
        bodies = [self.body_of(slot, task) for slot, task in enumerate(tasks)]
        for stream in stream_together(self.port, "/completion", bodies):
            events = stream.events()
            timings = events[-1]["timings"]
            answers.append(
                Answer(
                    text="".join(event["content"] for event in events),
                    tokens=timings["predicted_n"],
                    first_token_at=stream.first_event_at,
                    ended_at=stream.ended_at,
                    was_cut=events[-1]["stop_type"] == "limit",
                    drafted=timings.get("draft_n", 0),
                    accepted=timings.get("draft_n_accepted", 0),
                )
            )
        return answers
