// A cluster's configuration, and its loader. docs/configuration.md describes each key.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace baton::config {

// Mistakes in a config file, one a line. Each starts with "FILE:LINE: " and is ready for the user.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Model {
  std::string path;               // As written: a folder or a hub name.
  std::filesystem::path folder;   // `path` made absolute. If it does not exist, `path` is a hub name.
  std::string name;               // As served.
  std::string revision = "main";  // For a model from the hub: a branch, a tag or a commit.
  std::optional<int> context_length;
  std::string config_overrides = "{}";  // A JSON object, whose keys replace those of config.json.
  std::string kv_dtype = "bf16";        // f32, bf16 or fp8.
  std::string index_dtype = "bf16";
  std::string quantization = "none";
  std::string load_format = "safetensors";  // Or dummy.
  std::filesystem::path chat_template;      // Absolute once loaded. Empty: the model's own.
  std::string tool_call_parser = "auto";    // "auto" reads the template. Or "none", or a dialect's name.
  std::string reasoning_parser = "auto";    // "auto" reads the template. Or "none", or a dialect's name.
  std::string sampling_defaults = "model";  // Or openai.
  // These two are JSON objects. They give the default values for the keys that a request leaves out.
  std::string chat_template_kwargs = "{}";
  std::string preferred_sampling_params = "{}";
};

struct Server {
  std::string host = "127.0.0.1";
  int port = 30000;  // 0 picks a free one.
  std::string admin_host = "127.0.0.1";
  int admin_port = 0;
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(30);
  // As written, so perhaps "${NAME}". keys.hpp turns these four into the keys that clients send.
  std::string api_key;
  std::string admin_api_key;
  std::filesystem::path api_key_file;  // Absolute once loaded.
  std::filesystem::path admin_api_key_file;
  std::int64_t max_body_size = 32 << 20;
  std::optional<std::int64_t> max_request_memory;  // Unset: 640 MiB, or more for a large max_body_size.
  int max_connections = 8192;
  std::chrono::milliseconds header_timeout = std::chrono::seconds(10);
  std::chrono::milliseconds body_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds keep_alive_interval = {};  // Zero: a stream is silent until it has a token.
  bool incremental_streaming_output = false;           // Whether /generate's events hold only what is new.
  bool sglang_compatible = false;  // Whether the API behaves as SGLang's where that differs from OpenAI's.
  std::int64_t response_store_size = 256 << 20;  // In each gateway, for previous_response_id. Zero: none.
  std::vector<std::string> cors_origins;
  // Both are absolute once loaded. Without them, the API's port speaks plain HTTP.
  std::filesystem::path tls_certificate;
  std::filesystem::path tls_key;
  std::string otlp_endpoint;     // Empty: no spans are exported.
  double otlp_sample_share = 1;  // Of the requests that come with no `traceparent`.
};

struct Cluster {
  std::filesystem::path state_dir = "state";  // Absolute once loaded.
  bool prefix_cache = true;
  bool record = true;
  std::int64_t trace_size = 256'000'000;
  std::string log_format = "text";  // Or json.
  bool allow_faults = false;
  bool core_files = false;
  std::filesystem::path tls_dir = "tls";  // Absolute once loaded.
  std::string kv_transport = "tls";       // Between hosts. Or ucx, which is not encrypted.
  // The URLs of the etcd that elects the coordinator. With none, the first node coordinates.
  std::vector<std::string> etcd;
  std::string etcd_user;
  // These four are absolute once loaded.
  std::filesystem::path etcd_password_file;
  std::filesystem::path etcd_ca_file;
  std::filesystem::path etcd_certificate;
  std::filesystem::path etcd_key;
  // How far a group may run ahead of a gateway (see msg::Credit): 32 steps of 256 streams. It is not a key,
  // and only the simulator varies it.
  int credit_window = 8192;
};

struct Admission {
  bool enabled = true;  // False turns every limit off, for measurement.
  int max_queued_requests = 256;
  std::int64_t max_queued_tokens = 4194304;
  std::chrono::milliseconds max_wait = std::chrono::seconds(10);
  // How long a preempted or failed-over request may wait for capacity.
  std::chrono::milliseconds max_resume_wait = std::chrono::minutes(5);
  // How far a decode group may slow its streams to help prefill. Zero: it never helps.
  std::chrono::milliseconds max_token_gap = std::chrono::milliseconds(100);
};

struct Recovery {
  int max_attempts = 4;  // Failures in a row that end a request; 1 turns failover off.
  // How long a stream waits while no group can serve it.
  std::chrono::milliseconds max_pause = std::chrono::seconds(60);
  std::chrono::milliseconds watchdog = std::chrono::seconds(5);
  std::chrono::milliseconds handoff_timeout = std::chrono::seconds(10);
  int max_restarts = 10;
  std::chrono::milliseconds restart_window = std::chrono::seconds(30);
  std::chrono::milliseconds max_backoff = std::chrono::seconds(30);
  double recheck_share = 0.001;  // Of finished answers, which are computed again.
};

struct Speculation {
  std::string method = "auto";  // Or off, suffix, draft or mtp.
  std::string draft_model;      // As written: a folder or a hub name.
  std::filesystem::path
      draft_folder;  // `draft_model` made absolute. If it does not exist, that is a hub name.
  std::string draft_revision = "main";
  int max_draft_tokens = 8;

  bool is_on() const { return method != "off"; }
  bool uses_draft_model() const { return (method == "auto" || method == "draft") && !draft_model.empty(); }
  // With "auto", only if the checkpoint has a head.
  bool uses_head() const { return method == "mtp" || (method == "auto" && draft_model.empty()); }
};

// Sizes are in bytes. A tier of size 0 does not exist.
struct HiCache {
  std::int64_t host_size = 0;
  std::string write_policy = "through";  // Or back.
  std::filesystem::path storage_dir;     // Absolute once loaded.
  std::int64_t storage_size = 0;
  // `patience` is how long a request waits for any answer from the manager or the disk. `max_storage_wait` is
  // how long it waits for storage in all.
  std::chrono::milliseconds patience = std::chrono::milliseconds(250);
  std::chrono::milliseconds max_storage_wait = std::chrono::seconds(2);
  bool is_on_other_nodes = false;  // Set by for_node(), for a node that has no host tier itself.
};

struct Node {
  std::string name;
  std::string host = "127.0.0.1";
  int port = 30200;
  std::optional<std::int64_t> host_size;  // In place of hicache.host_size. 0: no host or storage tier.
  std::optional<bool> front;              // Whether it runs a gateway. By default only the first node does.
  std::optional<int> api_port;            // In place of server.port.

  std::string address() const { return host + ":" + std::to_string(port); }
};

// With any [[tenant]], requests with a key of [server] belong to the tenant of this name.
inline constexpr std::string_view default_tenant = "default";

struct Tenant {
  std::string name;
  std::filesystem::path key_file;  // Absolute once loaded. Empty only for the default tenant.
  double weight = 1;
  std::optional<std::int64_t> tokens_per_minute;
  std::optional<int> max_running_requests;
  int max_priority = 0;
  bool share_cache = false;  // With the other tenants that set this.
};

enum class Role { prefill, decode, mixed };

std::string_view to_string(Role role);

// One running group: a [[group]] with three replicas gives three of these.
struct Group {
  using Role = config::Role;

  std::string name;  // By default numbered within its role, as in "prefill-0".
  Role role = Role::mixed;
  std::string node;             // Empty if the config has no [[node]].
  int tp = 1;                   // 1, 2, 4 or 8.
  std::string device = "auto";  // auto, cpu, cuda or dummy.
  std::vector<int> gpus;        // One for each rank, or none.
  std::optional<int> threads;
  std::optional<std::int64_t> kv_tokens;  // At most one of kv_tokens and mem_fraction is set.
  std::optional<double> mem_fraction;
  int max_running_requests = 256;
  std::optional<int> chunk_tokens;   // Prompt tokens per step.
  int max_graph_batch = 1024;        // max_running_requests also caps the graphs' batch size.
  std::string gpu_kernels = "fast";  // Or scalar.
  std::chrono::milliseconds dummy_step_time = {};
  int dummy_token_rate = 0;         // Tokens a second, at position 0. With 0, tokens cost nothing.
  int dummy_doubling_position = 0;  // Where a token costs twice as much as at position 0. With 0, nowhere.
};

struct Config {
  Model model;
  Server server;
  Cluster cluster;
  Admission admission;
  Recovery recovery;
  Speculation speculation;
  HiCache hicache;
  std::vector<Group> groups;  // Holds a mixed group, or both a prefill and a decode group.
  std::vector<Node> nodes;
  std::vector<Tenant> tenants;  // None, or the default tenant and then the others.

  // Set by for_node(), which leaves that node's groups in `groups` and moves the rest to `other_groups`.
  Node node;
  std::vector<Group> other_groups;

  std::filesystem::path file;                     // As the user named it.
  std::map<std::string, int, std::less<>> lines;  // The line of each key that was written.

  // "FILE:LINE" for a key such as "model.path" or "group.decode-0.kv_tokens", or "FILE" if it was not
  // written. For mistakes that show only once the model is known.
  std::string where(std::string_view key) const;

  bool is_first(const Node& other) const { return nodes.empty() || other.name == nodes.front().name; }
  bool runs_gateway(const Node& other) const { return other.front.value_or(is_first(other)); }
  bool may_coordinate(const Node& other) const {
    return cluster.etcd.empty() ? is_first(other) : runs_gateway(other);
  }
  // Whether the node of for_node() runs no part of the front.
  bool is_worker() const { return !runs_gateway(node) && !may_coordinate(node); }
  bool has_election() const { return !cluster.etcd.empty(); }
  // Whether that node may ever have to join another.
  bool has_uplink() const { return has_election() || !may_coordinate(node); }
  // Whether the front is on several nodes, or can move.
  bool has_spread_front() const;
};

// Each of these throws ConfigError.
std::string read_config_text(const std::filesystem::path& file);
// `file` is not read: messages name it, and relative paths start at its folder.
Config parse_config(std::string_view text, const std::filesystem::path& file);
Config load_config(const std::filesystem::path& file);
// The same config without its API keys, for a trace.
std::string without_secrets(std::string_view text);
// `value` is as in a file, but text needs no quotes.
void set_admission_key(Admission& admission, std::string_view key, std::string_view value);

}  // namespace baton::config
