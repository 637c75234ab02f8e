#include "config/schema.hpp"

#include <climits>

#include "config/etcd.hpp"
#include "config/origins.hpp"
#include "config/otlp.hpp"
#include "config/request_defaults.hpp"

namespace baton::config {
namespace {

using namespace std::chrono_literals;

// The upper bounds are far beyond any use, and keep sums and products of these numbers from overflowing.
constexpr int million = 1'000'000;
constexpr std::int64_t trillion = 1'000'000'000'000;

Role role_of(const Value& value) {
  const std::string word = value.word({"prefill", "decode", "mixed"});
  if (word == "prefill") return Role::prefill;
  return word == "decode" ? Role::decode : Role::mixed;
}

// A group's name is the path of its supervisor, and a part of its ranks' socket names.
std::string group_name_of(const Value& value) {
  constexpr std::size_t longest = 40;
  std::string name = value.label();
  if (name.size() > longest) value.fail("may have at most 40 characters");
  for (const char* taken : {"node", "front", "coordinator", "hicache", "console", "uplink", "roster"}) {
    if (name == taken) value.fail("is " + quote(name) + ", which is the name of one of baton's own actors");
  }
  return name;
}

// A config's text reaches traces and error messages, so it may not hold a private key.
std::string pem_file_of(const Value& value) {
  if (value.has_text("-----BEGIN")) value.fail("takes the name of a PEM file, and not its content");
  return value.text();
}

// clang-format off
#define KEY(table, name, reader)                                                              \
  Key{#table, #name, [](Draft& draft, const Value& value) { draft.table.name = (reader); },   \
      [](const Draft& one, const Draft& other) { return one.table.name == other.table.name; }}
// clang-format on

constexpr Key keys[] = {
    KEY(model, path, value.text()),
    KEY(model, name, value.text()),
    KEY(model, revision, value.text()),
    KEY(model, context_length, value.integer(2, 100 * million)),
    KEY(model, config_overrides, value.json_object()),
    KEY(model, kv_dtype, value.word({"bf16", "f32", "fp8"})),
    KEY(model, index_dtype, value.word({"bf16", "f32", "fp8"})),
    KEY(model, quantization, value.word({"none", "int8", "int4"})),
    KEY(model, load_format, value.word({"safetensors", "dummy"})),
    KEY(model, chat_template, value.text()),
    KEY(model, tool_call_parser,
        value.word({"auto", "none", "qwen", "qwen3_coder", "glm", "llama3", "deepseekv3", "deepseekv31",
                    "deepseekv32", "deepseekv4", "gemma4", "gpt-oss"})),
    KEY(model, reasoning_parser, value.word({"auto", "none", "think", "gemma4", "gpt-oss"})),
    KEY(model, sampling_defaults, value.word({"model", "openai"})),
    KEY(model, chat_template_kwargs, chat_template_kwargs_of(value)),
    KEY(model, preferred_sampling_params, preferred_sampling_params_of(value)),

    KEY(server, host, value.text()),
    KEY(server, port, value.integer(0, 65535)),
    KEY(server, admin_host, value.text()),
    KEY(server, admin_port, value.integer(0, 65535)),
    KEY(server, drain_timeout, value.duration(0ms)),
    KEY(server, api_key, value.secret_or_variable()),
    KEY(server, api_key_file, value.text()),
    KEY(server, admin_api_key, value.secret_or_variable()),
    KEY(server, admin_api_key_file, value.text()),
    KEY(server, cors_origins, origins_of(value)),
    KEY(server, tls_certificate, pem_file_of(value)),
    KEY(server, tls_key, pem_file_of(value)),
    KEY(server, max_body_size, value.size(1024)),
    KEY(server, max_request_memory, value.size(16 << 20)),
    KEY(server, max_connections, value.integer(1, million)),
    KEY(server, header_timeout, value.duration()),
    KEY(server, body_timeout, value.duration()),
    KEY(server, keep_alive_interval, value.duration(0ms)),
    KEY(server, incremental_streaming_output, value.boolean()),
    KEY(server, sglang_compatible, value.boolean()),
    KEY(server, response_store_size, value.size(0)),
    KEY(server, otlp_endpoint, otlp_endpoint_of(value)),
    KEY(server, otlp_sample_share, value.share()),

    KEY(cluster, state_dir, value.text()),
    KEY(cluster, prefix_cache, value.boolean()),
    KEY(cluster, record, value.boolean()),
    KEY(cluster, trace_size, value.size(1'000'000)),
    KEY(cluster, log_format, value.word({"text", "json"})),
    KEY(cluster, allow_faults, value.boolean()),
    KEY(cluster, core_files, value.boolean()),
    KEY(cluster, tls_dir, value.text()),
    KEY(cluster, kv_transport, value.word({"tls", "ucx"})),
    KEY(cluster, etcd, etcd_urls_of(value)),
    KEY(cluster, etcd_user, value.text()),
    KEY(cluster, etcd_password_file, value.text()),
    KEY(cluster, etcd_ca_file, value.text()),
    KEY(cluster, etcd_certificate, value.text()),
    KEY(cluster, etcd_key, value.text()),

    KEY(admission, enabled, value.boolean()),
    KEY(admission, max_queued_requests, value.integer(0, million)),
    KEY(admission, max_queued_tokens, value.long_integer(1, trillion)),
    KEY(admission, max_wait, value.duration()),
    KEY(admission, max_resume_wait, value.duration()),
    KEY(admission, max_token_gap, value.duration(0ms)),

    KEY(recovery, max_attempts, value.integer(1, million)),
    KEY(recovery, max_pause, value.duration(0ms)),
    KEY(recovery, watchdog, value.duration()),
    KEY(recovery, handoff_timeout, value.duration()),
    KEY(recovery, max_restarts, value.integer(0, million)),
    KEY(recovery, restart_window, value.duration()),
    KEY(recovery, max_backoff, value.duration()),
    KEY(recovery, recheck_share, value.share()),

    KEY(speculation, method, value.word({"auto", "off", "suffix", "draft", "mtp"})),
    KEY(speculation, draft_model, value.text()),
    KEY(speculation, draft_revision, value.text()),
    KEY(speculation, max_draft_tokens, value.integer(1, 63)),

    KEY(hicache, host_size, value.size()),
    KEY(hicache, write_policy, value.word({"through", "back"})),
    KEY(hicache, storage_dir, value.text()),
    KEY(hicache, storage_size, value.size()),
    KEY(hicache, patience, value.duration()),
    KEY(hicache, max_storage_wait, value.duration()),

    KEY(node, name, value.label()),
    KEY(node, host, value.text()),
    KEY(node, port, value.integer(1, 65535)),
    KEY(node, host_size, value.size(0)),
    KEY(node, front, value.boolean()),
    KEY(node, api_port, value.integer(0, 65535)),

    KEY(tenant, name, value.label()),
    KEY(tenant, key_file, value.text()),
    KEY(tenant, weight, value.number(0.001, million)),
    KEY(tenant, tokens_per_minute, value.long_integer(1, trillion)),
    KEY(tenant, max_running_requests, value.integer(1, million)),
    KEY(tenant, max_priority, value.integer(INT_MIN, INT_MAX)),
    KEY(tenant, share_cache, value.boolean()),

    KEY(group, name, group_name_of(value)),
    KEY(group, role, role_of(value)),
    KEY(group, node, value.text()),
    KEY(group, tp, value.one_of({1, 2, 4, 8})),
    {"group", "replicas", [](Draft& draft, const Value& value) { draft.replicas = value.integer(1, 64); },
     [](const Draft& one, const Draft& other) { return one.replicas == other.replicas; }},
    KEY(group, device, value.word({"auto", "cpu", "cuda", "dummy"})),
    KEY(group, gpus, value.integers(0, 1023)),
    KEY(group, threads, value.integer(1, 1024)),
    KEY(group, kv_tokens, value.long_integer(1, trillion)),
    KEY(group, mem_fraction, value.fraction()),
    KEY(group, max_running_requests, value.integer(1, 65536)),
    KEY(group, chunk_tokens, value.integer(1, 65536)),
    KEY(group, max_graph_batch, value.integer(0, 1024)),
    KEY(group, gpu_kernels, value.word({"fast", "scalar"})),
    KEY(group, dummy_step_time, value.duration(0ms)),
    KEY(group, dummy_token_rate, value.integer(1, 1000 * million)),
    KEY(group, dummy_doubling_position, value.integer(1, 1000 * million)),
};

#undef KEY

}  // namespace

std::span<const Key> schema() {
  return keys;
}

}  // namespace baton::config
