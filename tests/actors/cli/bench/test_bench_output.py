"""The summary, the JSON and the plot."""

import re
from xml.etree import ElementTree

import pytest
from cluster import run_baton
from mock_openai import answer, prompt_length, refuse

SVG = "{http://www.w3.org/2000/svg}"
MIXED = ("--rate", 1000, "--requests", 40, "--prompt-tokens", "16-63")


def refuse_long_prompts(call):
    (refuse() if prompt_length(call.body) >= 32 else answer)(call)


def texts_of(plot):
    return [element.text for element in ElementTree.parse(plot).iter(f"{SVG}text")]


def test_the_summary_follows_from_the_tries(bench, server):
    server.behaviour = refuse_long_prompts
    run = bench(*MIXED)
    completed = [record for record in run.tries if record["outcome"] == "completed"]
    ttfts = sorted(record["first_token"] - record["planned"] for record in completed)
    assert 0 < len(completed) < 40
    assert run.summary["prompt_tokens"] == sum(record["prompt_tokens"] for record in completed)
    assert run.summary["requests_per_second"] == pytest.approx(len(completed) / run.result["seconds"], 1e-3)
    assert run.summary["ttft"]["p50"] == pytest.approx(ttfts[(len(ttfts) - 1) // 2], abs=1e-5)
    assert run.summary["ttft"]["max"] == pytest.approx(ttfts[-1], abs=1e-5)
    assert run.summary["inter_token"]["count"] == 15 * len(completed)
    assert sum(second["sent"] for second in run.result["timeline"]) == 40
    assert run.result["timeline"][-1]["open"] == 0
    assert f"{len(completed)} of 40 completed" in run.stdout
    assert f"40 sent, 0 open, {len(completed)} completed" in run.stderr


def test_refusals_are_reported_by_prompt_length(bench, server):
    server.behaviour = refuse_long_prompts
    run = bench(*MIXED)
    times = [record["ended"] - record["planned"] for record in run.tries if record["outcome"] == "refused"]
    short, long = run.summary["prompt_lengths"]
    assert short == {"least": 16, "most": 31, "tries": 40 - len(times), "refusals": 0, "refusal": None}
    assert long["tries"] == long["refusals"] == len(times)
    assert long["refusal"]["max"] == pytest.approx(max(times), abs=1e-5)
    assert re.search(r"16 to 31 +\d+ +0% +- +-\n32 to 63 +\d+ +100% +[\d.]+ m?s +[\d.]+ m?s\n", run.stdout)


def test_a_plot_has_a_dot_for_each_try(bench, server, tmp_path):
    server.behaviour = refuse_long_prompts
    bench(*MIXED, "--plot", tmp_path / "run.svg")
    dots = [dot.get("fill") for dot in ElementTree.parse(tmp_path / "run.svg").iter(f"{SVG}circle")]
    assert len(dots) == 40
    assert len(set(dots)) == 2
    assert {"mock", "completed", "refused (429)"} <= set(texts_of(tmp_path / "run.svg"))


def test_text_stays_text(bench, server, tmp_path):
    server.models = [{"id": "<script>é & {}\x1b[2J"}]
    server.behaviour = refuse(message="one\ntwo\x1b[2J")
    run = bench("--concurrency", 1, "--requests", 1, "--plot", tmp_path / "run.svg", status=1)
    assert "<script>é & {}\ufffd[2J" in texts_of(tmp_path / "run.svg")
    assert "\x1b" not in run.stdout
    assert "one two" in run.stdout


def test_two_runs_side_by_side_share_their_axes(bench, tmp_path):
    few = bench("--rate", 1000, "--requests", 3, "--title", "Few")
    many = bench("--rate", 1000, "--requests", 30, "--title", "Many")
    process = run_baton("bench", "--compare", few.json_file, many.json_file, "--plot", tmp_path / "both.svg")
    assert process.returncode == 0, process.stderr
    texts = texts_of(tmp_path / "both.svg")
    left, right = texts[: texts.index("Many")], texts[texts.index("Many") :]
    assert left[0] == "Few"
    assert left[1] == f"3 of 3 requests completed, with {3 * 116} tokens"
    assert right[1] == f"30 of 30 requests completed, with {30 * 116} tokens"
    assert left[2:] == right[2 : len(left)]


@pytest.mark.parametrize("content", ["", "[]", '{"title": "a", "seconds": 1e99, "phases": [], "tries": []}'])
def test_only_results_can_be_compared(tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    process = run_baton("bench", "--compare", tmp_path / "other.json", "--plot", tmp_path / "both.svg")
    assert process.returncode == 1
    assert "other.json is not a result of baton bench --json" in process.stderr
    assert not (tmp_path / "both.svg").exists()


def test_an_output_that_cannot_be_written_stops_the_run_before_it_starts(bench, server, tmp_path):
    assert "cannot write" in bench("--plot", tmp_path / "no/folder.svg", status=1).stderr
    assert server.calls == []


def test_an_output_never_replaces_the_trace(bench, tmp_path):
    trace = tmp_path / "trace.csv"
    trace.write_text("precious")
    assert "another flag names it too" in bench("--trace", trace, "--plot", trace, status=1).stderr
    assert trace.read_text() == "precious"
