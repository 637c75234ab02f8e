// The flags of `baton up MODEL` and `baton check MODEL`. Each stands for one key of a config.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>

namespace baton::cli {

struct ModelFlag {
  enum Kind : char { text, number, path };

  const char* name;
  const char* table;
  const char* key;
  Kind kind;
  const char* help;
};

inline constexpr auto model_flags = std::to_array<ModelFlag>({
    {"--host", "server", "host", ModelFlag::text, "The address to listen on; by default 127.0.0.1"},
    {"--port", "server", "port", ModelFlag::number, "By default 30000; 0 picks a free one"},
    {"--api-key-file", "server", "api_key_file", ModelFlag::path,
     "The keys that clients must send, one a line"},
    {"--tls-certificate", "server", "tls_certificate", ModelFlag::path, "Serve HTTPS with this PEM file"},
    {"--tls-key", "server", "tls_key", ModelFlag::path, "That certificate's private key"},
    {"--name", "model", "name", ModelFlag::text, "The model's name in the API; by default MODEL"},
    {"--revision", "model", "revision", ModelFlag::text, "A branch, tag or commit on the hub"},
    {"--context-length", "model", "context_length", ModelFlag::number, "By default the model's"},
    {"--quantization", "model", "quantization", ModelFlag::text, "int8 or int4, on CPUs"},
    {"--device", "group", "device", ModelFlag::text, "cpu or cuda; by default the GPUs, if there are any"},
    {"--tp", "group", "tp", ModelFlag::number, "Ranks in a group; by default the fewest that hold the model"},
    {"--state-dir", "cluster", "state_dir", ModelFlag::path,
     "By default a folder in ~/.local/state/baton/models"},
});

// The flags that were given, by name.
using ModelFlags = std::map<std::string, std::string, std::less<>>;

}  // namespace baton::cli
