// The HTTP server's settings: the model that it serves, its limits, and its monitoring pages.
#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "actors/front/gateway/http/cluster.hpp"
#include "actors/front/gateway/http/key_ring.hpp"
#include "actors/front/gateway/http/page.hpp"

namespace baton::http {

struct TokenLimits {
  int prompt = 0;
  int total = 0;            // Prompt plus output: the context length, or less if the KV pool is smaller.
  int usual_total = total;  // For an answer with no limit of its own. Less while some nodes are away.
};

struct ServedModel {
  std::string name;
  std::filesystem::path folder;  // Holds the tokenizer, the chat template and the generation defaults.
  int vocab_size = 0;
  std::function<TokenLimits()> limits;  // The limits change as nodes join.
  int context_length = 0;
  std::string path;                     // As the config has it.
  std::filesystem::path chat_template;  // Overrides the folder's template.
  std::string tool_call_parser = "auto";
  std::string reasoning_parser = "auto";
  bool has_own_sampling = true;             // Otherwise the defaults are OpenAI's.
  bool sglang_compatible = false;           // Where SGLang's API and OpenAI's differ, follow SGLang.
  std::string chat_template_kwargs = "{}";  // JSON objects, as in the config.
  std::string preferred_sampling_params = "{}";
};

// Limits on the server's resources that clients may use. Anything past a limit is refused with an error that
// names the limit.
struct Limits {
  std::size_t header_bytes = 32 << 10;
  std::size_t body_bytes = 32 << 20;     // Four times a prompt of a million token ids.
  std::size_t memory_bytes = 640 << 20;  // For all requests together: see memory_budget.hpp.
  std::size_t store_bytes = 256 << 20;   // For stored responses, beside `memory_bytes`.
  std::size_t connections = 8192;        // Fewer if the process may not open that many files.
  // For each lane of tokenizing or compiling, and for TLS handshakes. This leaves most of the CPU cores to
  // the ranks.
  std::size_t lane_threads = std::clamp(std::thread::hardware_concurrency() / 4, 1U, 4U);
  std::size_t backlog = 1024;  // Requests that wait for the workers of one lane.
  std::chrono::milliseconds backlog_time = std::chrono::seconds(10);  // The cluster may allow less.
  // Longer than clients keep an idle connection, so that they are the ones to close it.
  std::chrono::milliseconds idle_time = std::chrono::seconds(120);
  std::chrono::milliseconds header_time = std::chrono::seconds(10);  // From a request's first byte.
  std::chrono::milliseconds body_time = std::chrono::seconds(60);
  std::chrono::milliseconds stall_time = std::chrono::seconds(60);  // For a client that reads nothing.
  // A stream is paused while its client is this far behind, and is dropped once it has been paused this long
  // in all.
  std::size_t unsent_bytes = 1 << 20;
  std::chrono::milliseconds pause_time = std::chrono::seconds(60);
};

// The settings of a port that can change while it serves.
struct PortSettings {
  std::shared_ptr<SharedText> origins;   // From Cors::text_of(). Null: the port knows nothing of CORS.
  std::shared_ptr<SharedText> tls_pair;  // From TlsPair::joined(). Null: the port speaks plain HTTP.
};

struct Settings {
  Limits limits;
  PortSettings port;
  std::shared_ptr<KeyRing> keys;
  std::chrono::milliseconds keep_alive_interval = {};  // Zero: a stream is silent until it has a token.
  bool incremental_generate = false;                   // Whether /generate's events hold only what is new.
  std::string stream_secret;                           // As in msg::Launch.
};

// The pages that report on the whole cluster.
struct Reports {
  PageSource metrics;
  PageSource server_info;
  PageSource loads;
  PageSource loads_as_metrics;
  PageSource admin_metrics;  // `metrics`, with the series of each tenant.
};

}  // namespace baton::http
