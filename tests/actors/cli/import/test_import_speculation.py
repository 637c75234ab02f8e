"""What SGLang's --speculative flags become."""

import pytest
from importing import DECODE, PREFILL, SERVER, imported, refusal


def flags_of(text):
    return text.replace("--", "--speculative-")


@pytest.mark.parametrize(
    ("flags", "table"),
    [
        ("", None),
        ("--algorithm NEXTN", {"method": "mtp"}),
        ("--algo nextn --num-draft-tokens 2", {"method": "mtp", "max_draft_tokens": 1}),
        (
            "--algorithm EAGLE --num-steps 3 --eagle-topk 1 --num-draft-tokens 4",
            {"method": "mtp", "max_draft_tokens": 3},
        ),
        ("--algorithm EAGLE --draft-model-path org/m", {"method": "mtp"}),
        ("--algorithm DSPARK --dspark-block-size 5", {"method": "mtp", "max_draft_tokens": 5}),
        ("--algorithm DSPARK --num-steps 1 --num-draft-tokens 6", {"method": "mtp", "max_draft_tokens": 5}),
        ("--algorithm NGRAM --num-draft-tokens 16", {"method": "suffix", "max_draft_tokens": 15}),
        (
            "--algorithm STANDALONE --draft-model-path org/small --draft-model-revision v2 --num-steps 4",
            {"method": "draft", "draft_model": "org/small", "draft_revision": "v2", "max_draft_tokens": 4},
        ),
        (
            "--algorithm STANDALONE --draft-model /models/small",
            {"method": "draft", "draft_model": "/models/small"},
        ),
    ],
)
def test_an_algorithm_becomes_a_method(flags, table):
    result = imported(f"{SERVER} {flags_of(flags)}")
    assert result.config.get("speculation") == table
    assert result.listed == {}


@pytest.mark.parametrize("algorithm", ["EAGLE", "EAGLE3", "DSPARK", "DFLASH"])
def test_a_trained_head_has_no_counterpart(algorithm):
    flags = [flags_of(each) for each in (f"--algorithm {algorithm}", "--draft-model-path org/head")]
    result = imported(f"{SERVER} {' '.join(flags)} --speculative-num-steps 3")
    assert "speculation" not in result.config
    assert all("drafts from a request's own text" in result.listed[flag] for flag in flags)
    assert result.listed["--speculative-num-steps 3"].startswith("No counterpart")


@pytest.mark.parametrize(
    ("flag", "reason", "drafts"),
    [
        ("--eagle-topk 4", "not a tree", None),
        ("--num-steps 100", "The nearest that baton takes is 63", 63),
        ("--draft org/m-NextN", "loads no second checkpoint", None),
        ("--accept-threshold-single 0.5", "changes no answer", None),
    ],
)
def test_what_the_head_cannot_follow_is_listed(flag, reason, drafts):
    result = imported(f"{SERVER} {flags_of('--algorithm NEXTN ' + flag)}")
    assert result.config["speculation"].get("max_draft_tokens") == drafts
    assert result.listed.keys() == {flags_of(flag)}
    assert reason in result.listed[flags_of(flag)]


def test_where_servers_differ_the_first_method_holds():
    standalone = [flags_of("--algorithm STANDALONE"), flags_of("--draft-model-path org/small")]
    result = imported(f"{PREFILL} --speculative-algorithm NGRAM", f"{DECODE} {' '.join(standalone)}")
    assert result.config["speculation"] == {"method": "suffix"}
    assert result.listed.keys() == set(standalone)


def test_standalone_needs_its_model():
    assert "needs --speculative-draft-model-path" in refusal(f"{SERVER} --speculative-algorithm STANDALONE")
