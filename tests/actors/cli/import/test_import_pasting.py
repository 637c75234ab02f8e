"""The ways in which people write a launch command down."""

import pytest
from importing import DECODE, PREFILL, ROUTER, SERVER, Imported, imported, refusal

SPELLINGS = {
    "plain": f"{SERVER} --tp-size 2",
    "equals": "python3 -m sglang.launch_server --model-path=org/m --tp-size=2",
    "aliases": "python -m sglang.launch_server --model org/m --tensor-parallel-size 2",
    "abbreviations": "python -m sglang.launch_server --model-p org/m --tp=2",
    "serve": "/opt/bin/sglang serve --model-path org/m --tp 2",
    "serve a model": "uv run sglang serve org/m --tp 2",
    "quotes": """sglang serve 'org'/"m" "--tp" '2'""",
    "continuations": f"{SERVER} \\\n  --tp \\  \n  2\n",
    "a comment in the middle": f"{SERVER} \\\n  # --tp 8 \\\n  --tp 2",
    "a comment in backquotes": f"{SERVER} `# two GPUs` \\\n --tp 2",
    "lost line breaks": f"{SERVER} \\ --tp 2",
    "Windows": f"\ufeff{SERVER} \\\r\n  --tp 2\r\n",
    "joined by cat to a file with only a byte-order mark": f"\ufeff\ufeffTP=2\n{SERVER} --tp $TP\n",
    "a web page": f"```bash\n$ {SERVER} \\\n\u00a0\u00a0--tp 2\n```",
    "variables": 'ORG=org\nexport M="$ORG/m"\nsglang serve ${M} --tp ${TP:-2}',
    "flags in a variable": f'FLAGS="--tp 2"; {SERVER} $FLAGS',
    "an array": 'ARGS=(\n  --model org/m  # ours\n)\nARGS+=(--tp 2)\nsglang serve "${ARGS[@]}"',
    "wrappers": f"cd /srv && nohup sudo -E numactl -N 0 {SERVER} --tp 2 > log 2>&1 &",
    "other commands": f"pkill -f sglang.launch_server\necho '{SERVER}'\n{SERVER} --tp 2\nwait",
    "bash -c": f"bash -lc '{SERVER} --tp 2'",
    "docker": f"docker run --gpus all --shm-size 32g --name sglang lmsysorg/sglang:latest {SERVER} --tp 2",
    "docker and bash": f'docker run -e TP=2 lmsysorg/sglang bash -c "{SERVER} --tp \\$TP"',
    "a unit": f'[Service]\nEnvironment="FLAGS=--tp 2"\nExecStart=-/usr/bin/{SERVER} \\\n  $FLAGS',
    "a unit and bash": f"ExecStart=/bin/bash -c 'exec {SERVER} --tp 2'",
    "a drop-in": f"[Service]\nExecStart={SERVER} --tp 8\n[Service]\nExecStart=\nExecStart={SERVER} --tp 2",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_spelling(text):
    result = imported(text)
    assert result.config["model"]["path"] == "org/m"
    assert result.groups == [{"role": "mixed", "tp": 2}]
    assert result.notes == ""


def test_a_variable_holds_as_in_a_shell():
    result = imported(f"ONE=1 {PREFILL}", "export TWO=2", "(export THREE=3)", f"env FOUR=4 {DECODE}")
    assert result.listed.keys() == {"ONE", "TWO", "FOUR"}
    for line in ("ONE  (prefill)", "TWO  (decode)", "FOUR  (decode)"):
        assert line in result.text


def test_a_container_is_seen_from_its_host():
    result = imported(
        """docker run --gpus '"device=4,5,6"' -e CUDA_VISIBLE_DEVICES=1,2 -p 8000:30000 \\""",
        "-v '/data/mes modèles/':/models/:ro lmsysorg/sglang sglang serve /models/m --tp 2 --host 0.0.0.0",
    )
    assert result.config["model"].items() >= {"path": "/data/mes modèles/m", "name": "/models/m"}.items()
    assert result.config["server"] == {"host": "0.0.0.0", "port": 8000, "sglang_compatible": True}
    assert result.groups[0]["gpus"] == [5, 6]


@pytest.mark.parametrize("variables", ["TP=2", "[Service]\nEnvironment=TP=2"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_of_variables_counts_before_or_after(tmp_path, variables, order):
    files = [tmp_path / "sglang.env", tmp_path / "mon unité.service"]
    files[0].write_text(variables)
    files[1].write_text(f"[Service]\nEnvironmentFile=/etc/sglang.env\nExecStart={SERVER} --tp $TP")
    result = Imported(*files[::order])
    assert result.groups[0]["tp"] == 2
    assert result.notes == ""


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (f"source site.env\n{SERVER}", "stdin:1: site.env was not read"),
        (f"EnvironmentFile=/etc/sgl\nExecStart={SERVER}", "stdin:1: /etc/sgl was not read"),
        (f"docker run --env-file sgl.env image {SERVER}", "stdin:1: sgl.env was not read"),
        (f"if true; then\n{SERVER}\nfi", "stdin:2: this command runs under a condition"),
        (f"{SERVER}\n./start --model-path x", "stdin:2: this command was left out"),
        (f"{SERVER}\n\nsleep 1\n--tp 2", "stdin:4: these flags were left out"),
    ],
)
def test_what_is_not_followed_is_said(text, note):
    result = imported(text)
    assert note in result.notes
    assert note in result.text


def test_nothing_is_run(tmp_path):
    result = imported(f"{SERVER} --enable-metrics $(touch {tmp_path}/ran) --log-level `touch {tmp_path}/ran`")
    assert list(tmp_path.iterdir()) == []
    assert len(result.listed) == 3


def test_text_stays_text():
    result = imported(f"""{SERVER} --served-model-name 'a"\\b' --odd '\n[cluster]\nrecord = false'""")
    assert result.config["model"]["name"] == 'a"\\b'
    assert "cluster" not in result.config


MISTAKES = [
    ("", "no command starts an SGLang server"),
    (ROUTER, "no command starts an SGLang server"),
    (PREFILL, "no command has --disaggregation-mode decode"),
    (
        f"{PREFILL}\n{ROUTER} --prefill http://a\nls || {SERVER}",
        "no command has --disaggregation-mode decode",
    ),
    (f"{SERVER} --nnodes $N", "--nnodes is $N, so this mixed server may span hosts"),
    (f"{ROUTER}\n{SERVER}\n{ROUTER}", "stdin:3: this is a second router, after stdin:1"),
    (f"{PREFILL}\n{DECODE} --model other", 'stdin:2: --model names "other", but stdin:1 serves "org/m"'),
    ("sglang serve --config a.yaml", "no --model-path; the file of --config is not read"),
    ("\nsglang serve --model $MODEL", 'stdin:2: --model depends on "$MODEL", whose value is not in the text'),
    ("sglang serve --model <MODEL>", '--model depends on "<MODEL>"'),
    (f"{SERVER} --tp $(nproc)", '--tp depends on "$(nproc)"'),
    (f"{SERVER} --tp", "--tp has no value"),
    (f"{SERVER} --tp two", '--tp must be a number, not "two"'),
    (f"{SERVER} --tp 1.5", '--tp must be a whole number, not "1.5"'),
    (f"{SERVER} --tp 0", "--tp must be at least 1"),
    (f"{SERVER} --port 70000", "stdin:1: --port must be a whole number from 0 to 65535"),
    (f"{SERVER} --mem-frac 85", "--mem-frac must be a number above 0 and at most 1"),
    (f"{SERVER} --max 2", "--max could be --max-queued-requests or --max-total-tokens"),
    (f"{SERVER} --disable-radix-cache=false", "--disable-radix-cache takes no value"),
    (f"{SERVER} --disaggregation-mode both", 'must be prefill, decode or null, not "both"'),
    (f"{SERVER} –tp 2", '"–tp" starts with a long dash'),
    (f"{SERVER} --served-model-name “m”", "has curly quotes"),
    (f"{SERVER} \\\n --api-key 'abc", "stdin:2: a ' is never closed"),
    (f"for i in {{1..300}}; do {SERVER} --port $i; done", "at most 256 launch commands"),
    ("for a in {1..999}; do for b in {1..999}; do A=$b; done; done", "take too long to follow"),
    ("A=$(hostname | tr ' ' x", "stdin:1: a ( is never closed"),
    ("f() " * 100, "stdin:1: the commands nest too deeply"),
    ("s\0g\0", "stdin: this is not UTF-8 text"),
    ("#" * 300_000, "at most 256 KiB"),
    ("A=aa\n" + "A=$A$A\n" * 40, "the variables expand to more than 1 MiB"),
    ("(" * 100, "the commands nest too deeply"),
    (SERVER + "".join(f" --flag-{number}" for number in range(5000)), "would pass 64 KiB"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(text, message):
    assert message in refusal(text)


def test_a_missing_file(tmp_path):
    assert f"cannot read {tmp_path}/none: No such file" in refusal("", tmp_path / "none")
