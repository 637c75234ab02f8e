"""Launch scripts, read as bash reads them. bash itself gives the right values."""

import subprocess

import pytest
from importing import DECODE, PREFILL, SERVER, Imported, imported

# Each of these sets V.
SNIPPETS = [
    """V="a'b"'c"d'\\ e$'f\\'g'""",
    'A=$(echo "x ) y" | tr " " _); V=$A',
    "V=$(echo $(echo a) `echo b`)",
    "V=$(case a in a) echo one;; *) echo two;; esac)",
    'V=$(cat <<END\nit\'s $((1 + 2)) "q"\nEND\n)',
    "A=1; V=$(cat <<'END'\n$A\nEND\n)",
    'A=; V="${A:-"a b"} ${A-c} ${A:+d} ${B:=e}$B ${C:-${D:-f}}"',
    "U=http://gpu-1:30000/v1; H=${U#*//}; V=${H%%:*},${U##*/},${U%/*},${U:7:3},${#U},${U: -2}",
    "L=a,b,c; V=${L//,/ }.${L/,/-}.${L^^}",
    "M=org/m; V=${M//\\//--}",
    'A=(a "b c"); A+=(d); A[5]=e; V="${#A[@]} ${A[1]} ${!A[@]} ${A[@]:1:2} ${A[*]}"',
    "declare -A M=([p]=1 [d]=2); M[r]=3; K=d; V=${M[$K]}${M[r]}",
    'A=(0 1 2); V=$(IFS=,; echo "${A[*]}")',
    "N=a; a=b; V=${!N}",
    "i=3; V=$((30000 + i * 2 - (i % 2))),$((i > 2 ? 7 / 2 : 0)),$((i++)),$((i += 2)),$((-i))",
    "V=$(seq -s, 4 7).$(echo {1..3} x{a,b} {08..10})",
    "V=$(echo a:b:c | cut -d: -f2)$(basename /a/b)$(printf '%s-' x y)",
    "V=; for i in a b c d; do [ $i = b ] && continue; [[ $i == d* ]] && break; V+=$i; done",
    "V=; for ((i = 0; i < 3; i++)); do V=$V$i; done",
    "V=; i=0; while [ $i -lt 3 ]; do V+=$i; i=$((i + 1)); done; until ((i == 0)); do let i--; V+=x; done",
    'IFS=, read -ra A <<< "a,b"; read -r B C <<< "c d e"; V=${A[1]}$B$C',
    "V=; while read -r h n; do V+=$n$h; done <<END\na 1\nb 2\nEND",
    'A=2; if [ $A = 1 ]; then V=a; elif [[ $A -ge 2 && -n "$A" ]]; then V=b; else V=c; fi',
    "case decode in p*) V=a ;; router | decode) V=b ;; *) V=c ;; esac",
    'f() { local A=$1; shift; V="$A|$#|$*|${2:-z}"; }; A=kept; f "a b" c; V+=$A',
    "function f { [ $1 = a ] && return 0; return 1; }; f b || V=no; f a && V+=yes",
    'f() { V=$A; }; A=1; A=2 f; V+=$A; (V=lost); set -- x y; V+="$2"',
    "eval 'V=\"a b\"'",
    "G=0,1,2; V=$(echo $G | tr , '\\n' | wc -l)$(wc -w <<< 'a b')$(echo $G | awk -F, '{print NF}')",
    "printf -v V '%s:%d' a $(expr 2 \\* 3 + 1)",
    "V=a # it's a comment\nV+=b#c",
]


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_a_value_is_what_bash_makes_it(snippet):
    script = f'{snippet}\nprintf %s "$V"'
    right = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, check=True, env={"PATH": "/usr/bin:/bin"}
    )
    result = imported(snippet, f'{SERVER} --served-model-name "$V"')
    assert result.config["model"]["name"] == right.stdout
    assert "condition" not in result.notes


WRAPPED = {
    "ssh": f"ssh -p 22 -o BatchMode=yes me@h {SERVER} --tp $TP",
    "ssh and bash": f'''ssh h "bash -c '{SERVER} --tp $TP --warmups ${{A}}'"''',
    "three shells": f'''ssh h "docker exec c bash -c \\"nohup sh -c '{SERVER} --tp $TP' > log 2>&1 &\\""''',
    "a here-document": f"ssh h <<END\n# It's $A\nN=$TP\n{SERVER} \\\n --tp \\$N\nEND",
    "a quoted one": f"ssh h bash -s -- $TP <<-'END'\n\t{SERVER} --tp $1\n\tEND",
    "one for a container": f'ssh h "docker exec -i c bash" <<END\n{SERVER} --tp $TP\nEND',
    "a pipe": f"cat <<END | ssh h bash\n{SERVER} --tp $TP\nEND",
    "a written file": f"cat > go.sh <<END\n{SERVER} --tp $TP\nEND\nscp go.sh h:\nssh h ./go.sh",
    "a written unit": f"sudo tee /etc/sgl.service <<END\n[Service]\nExecStart={SERVER} --tp $TP\nEND",
    "a usage text": f"cat <<END\nIt's like: {SERVER} --tp 8\nEND\n{SERVER} --tp $TP",
    "a command in a variable": f'CMD="{SERVER} \\\n --tp $TP"\necho "$CMD"\neval "$CMD"',
    "printf %q": f"""ssh h "bash -c $(printf %q "{SERVER} --tp $TP")\"""",
    "an array for ssh": f'CMD=({SERVER} --tp $TP --warmups "a; b"); ssh h "${{CMD[*]@Q}}"',
    "read": f"read -r -d '' CMD <<END || true\ncd /srv\n{SERVER} --tp $TP\nEND\nssh h \"$CMD\"",
    "a substitution": f"ID=$(docker run -d image {SERVER} --tp $TP)",
    "tmux": f"""ssh h "tmux new-session -d -s p 'cd /srv && {SERVER} --tp $TP'\"""",
    "tmux's keys": f"tmux send-keys -t p \"N=$TP\" C-m\ntmux send-keys -t p '{SERVER} --tp $N' Enter",
    "sbatch": f'sbatch --wrap="{SERVER} --tp $TP"',
    "a function": f'start() {{\n  local tp=$1; shift\n  {SERVER} --tp "$tp" "$@" &\n}}\nstart $TP',
    "a function that nothing calls": f"start() {{ {SERVER} --tp $TP; }}",
    "checks and waits": f"""
        [ -d /models ] || {{ echo "it's missing" >&2; exit 1; }}
        if [ -z "${{HF_HOME:-}}" ] && ! command -v python; then exit 1; fi
        ready() {{
          for i in $(seq 1 1800); do
            if [ "$(curl -s -w '%{{http_code}}' $1)" = 200 ]; then return 0; fi
            sleep 1
          done
          return 1
        }}
        ready http://db || exit
        {SERVER} --tp $TP""",
    "pkill and --help": f"docker exec c pkill -f sglang.launch_server\n{SERVER} --help\n{SERVER} --tp $TP",
    "restarts": f"while true; do {SERVER} --tp $TP; sleep 5; done",
    "counted restarts": f"n=0; while [ $n -lt 5 ]; do {SERVER} --tp $TP; n=$((n + 1)); done",
    "two ways to start it": f"if which nice; then nice {SERVER} --tp $TP; else {SERVER} --tp 8; fi",
    "unless it runs": f"if pgrep -f sglang.launch_server; then echo running; else {SERVER} --tp $TP; fi",
    "an option that is off": f'if [ "$BIG" = 1 ]; then TP=8; P=1; fi\n{SERVER} --tp $TP --port ${{P:-2}}',
    "prose": f"if you have two GPUs (or more), run this\nfor example:\n{SERVER} --tp $TP",
    "a terminal": f"(venv) me@h:~$ for n in $TP; do\n> {SERVER} --tp $n\n> done",
}


@pytest.mark.parametrize("script", WRAPPED.values(), ids=WRAPPED)
def test_one_server_is_found(script):
    result = imported("A=$(hostname -I | tr ' ' x)", "TP=2", script)
    assert result.groups == [{"role": "mixed", "tp": 2}]


def test_an_unknown_address_goes_through_inner_shells():
    result = imported("A=$(hostname -I | tr ' ' x)", f'''ssh h "bash -c '{SERVER} --host ${{A}} --tp 2'"''')
    assert result.config["server"]["host"] == "h"
    assert result.groups == [{"role": "mixed", "tp": 2}]


def test_ssh_passes_no_variable_on():
    result = imported("export CUDA_VISIBLE_DEVICES=3", f"ssh h {SERVER}")
    assert result.groups == [{"role": "mixed", "tp": 1}]


def test_a_loop_over_gpus():
    result = imported(
        f"for i in {{0..1}}; do CUDA_VISIBLE_DEVICES=$i {PREFILL} --port $((30001 + i)) & done",
        f"for i in $(seq 2 3); do {DECODE} --base-gpu-id $i --port $((30001 + i)) & done",
    )
    assert [(group["role"], *group["gpus"]) for group in result.groups] == [
        ("prefill", 0),
        ("prefill", 1),
        ("decode", 2),
        ("decode", 3),
    ]


def test_a_container_is_entered_later():
    result = imported(
        "docker run -d --name sgl --gpus device=3 -v /data:/models image sleep infinity",
        "docker exec -d sgl bash -c 'sglang serve /models/m'",
    )
    assert result.config["model"]["path"] == "/data/m"
    assert result.groups[0]["gpus"] == [3]


@pytest.mark.parametrize("order", [1, -1])
def test_each_script_gets_the_file_that_it_sources(tmp_path, order):
    flags = "--tp $TP --max-running-requests ${LIMIT:-5}"
    files = {
        "prefill.env": "TP=2",
        "decode.env": "TP=4; declare LIMIT=9",
        "prefill.sh": f'source "$(dirname "$0")/prefill.env"\n{PREFILL} {flags}',
        "decode.sh": f". ./decode.env\n{DECODE} {flags}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = Imported(*[tmp_path / name for name in files][::order])
    assert [(group["tp"], group["max_running_requests"]) for group in result.groups] == [(2, 5), (4, 9)]
