"""What each flag and variable of SGLang becomes."""

import pytest
from importing import DECODE, PREFILL, ROUTER, SERVER, imported, refusal


def value_of(result, key):
    table, name = key.split(".")
    return (result.groups[0] if table == "group" else result.config.get(table, {})).get(name)


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("--served-model-name small", "model.name", "small"),
        ("--context-length 25.6k", "model.context_length", 25600),
        ("--kv-cache-dtype fp8_e4m3", "model.kv_dtype", "fp8"),
        ("--kv-cache-dtype auto --tokenizer-path org/m", "model.kv_dtype", None),
        ("--load-format dummy", "model.load_format", "dummy"),
        ("--chat-template /etc/chat.jinja", "model.chat_template", "/etc/chat.jinja"),
        ("--tool-call-parser qwen25", "model.tool_call_parser", "qwen"),
        ("--tool-call-parser qwen3_coder", "model.tool_call_parser", "qwen3_coder"),
        ("--tool-call-parser glm45", "model.tool_call_parser", "glm"),
        ("--tool-call-parser deepseekv32", "model.tool_call_parser", "deepseekv32"),
        ("--tool-call-parser glm47", "model.tool_call_parser", "glm"),
        ("--tool-call-parser gemma4", "model.tool_call_parser", "gemma4"),
        ("--tool-call-parser gpt-oss", "model.tool_call_parser", "gpt-oss"),
        ("", "model.tool_call_parser", "none"),
        ("--enable-trace", "server.otlp_endpoint", "http://localhost:4318"),
        ("--enable-trace --otlp-traces-endpoint otel:4317", "server.otlp_endpoint", "http://otel:4318"),
        (
            "--enable-trace --otlp-traces-endpoint https://o/v1/traces",
            "server.otlp_endpoint",
            "https://o/v1/traces",
        ),
        ("--otlp-traces-endpoint otel:4317", "server.otlp_endpoint", None),
        ("--revision v1.5", "model.revision", "v1.5"),
        ("--dtype bfloat16", "model.kv_dtype", None),
        ("", "server.sglang_compatible", True),
        ("--nnodes 1 --node-rank 0", "group.tp", 1),
        ("--reasoning-parser qwen3", "model.reasoning_parser", "think"),
        ("--reasoning-parser glm45", "model.reasoning_parser", "think"),
        ("--reasoning-parser deepseek-v3", "model.reasoning_parser", "think"),
        ("--reasoning-parser gemma4", "model.reasoning_parser", "gemma4"),
        ("--reasoning-parser gpt-oss", "model.reasoning_parser", "gpt-oss"),
        ("", "model.reasoning_parser", "none"),
        ("--sampling-defaults openai", "model.sampling_defaults", "openai"),
        (
            """--default-chat-template-kwargs '{"enable_thinking":\n false}'""",
            "model.chat_template_kwargs",
            '{"enable_thinking":false}',
        ),
        (
            """--preferred-sampling-params '{"top_p": 0.9}'""",
            "model.preferred_sampling_params",
            '{"top_p":0.9}',
        ),
        ("--json-model-override-args {}", "model.config_overrides", None),
        (
            """--json-model-override-args '{"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}'""",
            "model.config_overrides",
            '{"rope_scaling":{"rope_type":"yarn","factor":4.0}}',
        ),
        ("--host [::1]", "server.host", "::1"),
        ("--port 8000", "server.port", 8000),
        ("--api-key one", "server.api_key", "one"),
        ("--admin-api-key two", "server.admin_api_key", "two"),
        ("--incremental-streaming-output", "server.incremental_streaming_output", True),
        ("--disable-radix-cache", "cluster.prefix_cache", False),
        ("--log-requests-format json", "cluster.log_format", "json"),
        ("--max-queued-requests 32", "admission.max_queued_requests", 32),
        ("--dp 3", "group.replicas", 3),
        ("--device cpu", "group.device", "cpu"),
        ("--tp 2 --dp 2 --base-gpu-id 1 --gpu-id-step 2", "group.gpus", [1, 3, 5, 7]),
        ("--max-total-tokens 1Mi", "group.kv_tokens", 2**20),
        ("--cuda-graph-max-bs-decode 64", "group.max_graph_batch", 64),
        ("--cuda-graph-bs 1 16 8", "group.max_graph_batch", 16),
        ("--disable-cuda-graph", "group.max_graph_batch", 0),
        ("--cuda-graph-backend-decode disabled", "group.max_graph_batch", 0),
    ],
)
def test_a_flag_of_the_server(flags, key, value):
    result = imported(f"{SERVER} {flags}")
    assert value_of(result, key) == value
    assert result.listed == {}


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("", "server.host", "0.0.0.0"),
        ("--api-key one", "server.api_key", "one"),
        ("--shutdown-grace-period-secs 180", "server.drain_timeout", "180s"),
        ("--max-payload-size 536870912", "server.max_body_size", "536870912B"),
        ("--prometheus-port 29000", "server.admin_port", 29000),
        ("--prometheus-port 29000 --prometheus-host 0.0.0.0", "server.admin_host", "0.0.0.0"),
        ("--queue-timeout-secs 20", "admission.max_wait", "20s"),
        ("--retry-max-retries 3", "recovery.max_attempts", 3),
        ("--disable-retries", "recovery.max_attempts", 1),
        ("--worker-urls http://a:1 http://a:2", "group.replicas", 2),
    ],
)
def test_a_flag_of_the_router(flags, key, value):
    result = imported(SERVER, f"{ROUTER} {flags}")
    assert value_of(result, key) == value
    assert result.listed == {}


@pytest.mark.parametrize(
    ("command", "kv_dtype", "index_dtype"),
    [
        ("sglang serve deepseek-ai/DeepSeek-V4-Flash", "fp8", "fp8"),
        ("SGLANG_DSV4_BF16_INDEX_K=1 sglang serve deepseek-ai/DeepSeek-V4-Flash", "fp8", "bf16"),
        ("SGLANG_DSV4_BF16_INDEX_K=True sglang serve /models/dsv4 --kv-cache-dtype bf16", "bf16", "bf16"),
        ("SGLANG_DSV4_BF16_INDEX_K=0 sglang serve /model --reasoning-parser deepseek-v4", "fp8", "fp8"),
        ("SGLANG_DSV4_BF16_INDEX_K=1 sglang serve /model", None, "bf16"),
        ("sglang serve deepseek-ai/DeepSeek-V3", None, None),
    ],
)
def test_the_cache_of_deepseek_v4(command, kv_dtype, index_dtype):
    result = imported(command)
    assert value_of(result, "model.kv_dtype") == kv_dtype
    assert value_of(result, "model.index_dtype") == index_dtype
    assert result.listed == {}


def test_the_cpu_engine():
    assert imported(f"SGLANG_USE_CPU_ENGINE=1 {SERVER}").groups[0]["device"] == "cpu"


def test_variables_that_are_keys():
    result = imported(f"SGLANG_ADMIN_API_KEY=two SGLANG_REQ_WAITING_TIMEOUT=2.5 {SERVER}")
    assert result.config["server"] == {"admin_api_key": "two", "sglang_compatible": True}
    assert result.config["admission"] == {"max_wait": "2.5s"}


@pytest.mark.parametrize(
    ("flags", "listed", "reason", "key", "value"),
    [
        ("--tp 16", "--tp 16", "The nearest that baton takes is 8", "group.tp", 8),
        ("--tp 6", "--tp 6", "The nearest that baton takes is 4", "group.tp", 4),
        ("--tp 8 --tp 2", "--tp 8", "the last counts", "group.tp", 2),
        ("--dp 8 --enable-dp-attention", "--dp 8", "tensor-parallel only", "group.replicas", None),
        ("--chunked -1", "--chunked -1", "always prefills in chunks", "group.chunk_tokens", None),
        ("--max-total 9 --mem 0.5", "--mem 0.5", "kv_tokens sizes the pool", "group.mem_fraction", None),
        ("--kv-cache fp4_e2m1", "--kv-cache fp4_e2m1", "no such choice", "model.kv_dtype", None),
        ("--kv-cache fp8_e5m2", "--kv-cache fp8_e5m2", "which is e4m3", "model.kv_dtype", "fp8"),
        ("--dtype float32", "--dtype float32", "checkpoint decides", "model.kv_dtype", "f32"),
        ("--chat-template chatml", "--chat-template chatml", "only a Jinja", "model.chat_template", None),
        ("--tokenizer-path t", "--tokenizer-path t", "in the model's folder", "model.path", "org/m"),
        ("--hicache-size 9", "--hicache-size 9", "had no effect", "hicache.host_size", None),
        ("--novel a b --tp 2", "--novel a b", "no such setting", "group.tp", 2),
        ("--tp 2 $MORE", "$MORE", "flags that are not in the text", "group.tp", 2),
        ("--trust-remote-code $MORE", "$MORE", "flags that are not in the text", "group.tp", 1),
    ],
)
def test_what_baton_cannot_follow_is_listed(flags, listed, reason, key, value):
    result = imported(f"{SERVER} {flags}")
    assert result.listed[listed].startswith("No counterpart")
    assert reason in result.listed[listed]
    assert value_of(result, key) == value


def test_where_servers_differ_one_value_holds_and_the_other_is_listed():
    result = imported(
        f"{PREFILL} --context-length 8192 --served-model-name p",
        f"{DECODE} --context-length 4096 --served-model-name d --disable-radix-cache",
    )
    assert result.config["model"].items() >= {"context_length": 4096, "name": "p"}.items()
    assert "cluster" not in result.config
    assert result.listed.keys() == {"--context-length 8192", "--served-model-name d", "--disable-radix-cache"}
    assert "no command starts a router" in result.notes


def test_one_command_for_a_router_and_its_servers():
    result = imported("python -m sglang_router.launch_server --model org/m --dp 2 --router-queue-size 7")
    assert result.config["server"] == {"host": "127.0.0.1", "sglang_compatible": True}
    assert result.config["admission"] == {"max_queued_requests": 7}
    assert result.groups == [{"role": "mixed", "tp": 1, "replicas": 2}]


def test_the_router_of_old_versions():
    result = imported(PREFILL, DECODE, "python -m sglang.srt.disaggregation.mini_lb --port 8000")
    assert result.config["server"]["port"] == 8000


def test_servers_that_shared_a_gpu_still_do():
    result = imported(f"{PREFILL} --mem 0.4", f"{DECODE} --mem 0.4")
    assert [group["gpus"] for group in result.groups] == [[0], [0]]


def test_servers_that_name_no_host_come_onto_one():
    result = imported(f"CUDA_VISIBLE_DEVICES=0,1 {PREFILL} --tp 2", f"{DECODE} --tp 2")
    assert result.groups == [{"role": "prefill", "tp": 2}, {"role": "decode", "tp": 2}]
    assert "needs 4 GPUs" in result.notes
    assert "give the router's command" in result.notes
    assert result.listed.keys() == {"CUDA_VISIBLE_DEVICES"}


def test_the_host_cache_is_the_sum_over_all_ranks():
    result = imported(
        f"{PREFILL} --tp 4 --enable-hierarchical-cache --hicache-size 75 --hicache-write-policy write_back",
        f"{DECODE} --tp 2 --dp 2 --disaggregation-decode-enable-offload-kvcache --hicache-size 10",
    )
    assert result.config["hicache"] == {"host_size": "340GB", "write_policy": "back"}
    assert "75 GB x 4 prefill ranks + 10 GB x 4 decode ranks" in result.text


def test_storage_in_files():
    result = imported(
        "export SGLANG_HICACHE_FILE_BACKEND_STORAGE_DIR=/mnt/kv SGLANG_HICACHE_FILE_BACKEND_MAX_SIZE=2T",
        f"{SERVER} --enable-hicache --hicache-size 8 --hicache-storage-backend file",
    )
    assert result.config["hicache"] == {
        "host_size": "8GB",
        "storage_dir": "/mnt/kv",
        "storage_size": "2000GB",
    }
    assert result.listed == {}


@pytest.mark.parametrize(
    ("wrapper", "folder"),
    [
        ("", "hicache"),
        ("docker run -v /tmp:/tmp image", "hicache"),
        ("docker run -v /data/kv:/tmp/hicache image", "/data/kv"),
    ],
)
def test_storage_is_never_in_a_shared_folder_by_default(wrapper, folder):
    result = imported(f"{wrapper} {SERVER} --enable-hicache --hicache-size 8 --hicache-storage-backend file")
    assert result.config["hicache"]["storage_dir"] == folder


def test_other_storage_is_listed():
    result = imported(f"{SERVER} --enable-hicache --hicache-size 8 --hicache-storage-backend mooncake")
    assert result.config["hicache"] == {"host_size": "8GB"}
    assert "set hicache.storage_dir" in result.listed["--hicache-storage-backend mooncake"]


def test_deepseek_v4_thinks_by_default_as_its_environment_said():
    command = "python -m sglang.launch_server --model-path deepseek-ai/DeepSeek-V4-Flash"
    model = imported(f"SGLANG_DEFAULT_THINKING=1 SGLANG_DSV4_REASONING_EFFORT=max {command}").config["model"]
    assert model["chat_template_kwargs"] == '{"thinking":true,"reasoning_effort":"max"}'


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--json-model-override-args yarn", "is not a JSON object"),
        ("--default-chat-template-kwargs thinking", "is not a JSON object"),
    ],
)
def test_a_flag_that_would_change_answers_unseen_stops_the_import(flags, complaint):
    assert complaint in refusal(f"{SERVER} {flags}")


def test_all_servers_must_override_the_config_alike():
    def pair(decode_flags):
        prefill = """--disaggregation-mode prefill --json-model-override-args '{"a": 1, "b": 2}'"""
        return f"{SERVER} {prefill} &\n{SERVER} --port 30001 --disaggregation-mode decode {decode_flags}"

    same = imported(pair("""--json-model-override-args '{"b": 2, "a": 1}'"""))
    assert same.config["model"]["config_overrides"] == '{"a":1,"b":2}'
    for flags in ["", """--json-model-override-args '{"a": 2, "b": 2}'"""]:
        assert "--json-model-override-args differs" in refusal(pair(flags))
