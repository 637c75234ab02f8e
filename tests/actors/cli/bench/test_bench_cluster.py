"""`baton bench` against baton itself: the two must agree on what became of each request."""

from bench_run import BenchRun
from cluster import pair, wait_until


def test_the_client_and_the_log_agree_on_an_overload(start_cluster, tmp_path):
    cluster = start_cluster(pair(max_running_requests=1), admission={"max_queued_requests": 2})
    lengths = ("--token-ids", "--prompt-tokens", "20-200", "--output-tokens", 200)
    run = BenchRun(cluster.url, tmp_path / "run.json", "--rate", 100000, "--requests", 40, *lengths)
    completed = [record for record in run.tries if record["outcome"] == "completed"]
    refused = [record for record in run.tries if record["outcome"] == "refused"]
    assert completed
    assert refused
    assert len(completed) + len(refused) == 40

    wait_until(lambda: cluster.log().count(" ended: cause=") == 40, cluster.log)
    assert cluster.log().count("cause=overloaded") == len(refused)
    assert all(record["retry_after"] >= 1 for record in refused)
    for record in completed:
        tokens = f"prompt_tokens={record['asked_prompt_tokens']} output_tokens=200"
        assert f"request {record['id']} ended: cause=length {tokens}" in cluster.log()
        assert (record["prompt_tokens"], record["output_tokens"]) == (record["asked_prompt_tokens"], 200)
    cluster.wait_until_clean()
