#include "actors/cli/import/flag_names.hpp"

#include <algorithm>
#include <span>

namespace baton::sglang {
namespace {

// Flags are separated by spaces. A flag's aliases, including its names before SGLang 1.0, follow a bar.
struct Flags {
  Arity arity;
  std::string_view names;
};

// A flag whose name is a prefix of another flag's is listed even if baton has no use for it. Otherwise it
// would be read as an abbreviation of the other.
constexpr Flags server_flags[] = {
    {Arity::one,
     "--model-path|--model --served-model-name --tokenizer-path --context-length --kv-cache-dtype --revision "
     "--dtype "
     "--load-format --chat-template --tool-call-parser --reasoning-parser --sampling-defaults "
     "--default-chat-template-kwargs --preferred-sampling-params --json-model-override-args "
     "--host --port --api-key --admin-api-key --max-queued-requests --log-requests-format --config "
     "--disaggregation-mode --tp-size|--tensor-parallel-size --dp-size|--data-parallel-size "
     "--nnodes --node-rank --device --base-gpu-id --gpu-id-step --mem-fraction-static --max-total-tokens "
     "--max-running-requests --chunked-prefill-size --cuda-graph-max-bs-decode|--cuda-graph-max-bs "
     "--cuda-graph-backend-decode --hicache-size --hicache-ratio --hicache-write-policy "
     "--hicache-storage-backend --speculative-algorithm --speculative-draft-model-revision "
     "--speculative-draft-model-path|--speculative-draft-model|--speculative-draft --speculative-num-steps "
     "--speculative-num-draft-tokens --speculative-dspark-block-size --speculative-eagle-topk "
     "--ssl-certfile --ssl-keyfile --ssl-keyfile-password"},
    {Arity::none,
     "--incremental-streaming-output --disable-radix-cache --enable-dp-attention --log-requests "
     "--disable-decode-cuda-graph|--disable-cuda-graph --enable-hierarchical-cache|--enable-hicache "
     "--disaggregation-decode-enable-offload-kvcache --enable-deepseek-v4-fp4-indexer --enable-ssl-refresh"},
    {Arity::any, "--cuda-graph-bs-decode|--cuda-graph-bs"},
};

constexpr Flags router_flags[] = {
    {Arity::one,
     "--host --port --api-key --chat-template --tool-call-parser --reasoning-parser --queue-size "
     "--queue-timeout-secs --shutdown-grace-period-secs --max-payload-size --retry-max-retries "
     "--prometheus-port --prometheus-host --tls-cert-path --tls-key-path"},
    {Arity::none, "--pd-disaggregation --disable-retries"},
    {Arity::any, "--prefill --decode --worker-urls --cors-allowed-origins"},
};

FlagName find_flag(std::span<const Flags> table, const std::string& written, const Place& place) {
  std::vector<FlagName> found;
  const auto is_abbreviated = [&](const std::string& name) { return name.starts_with(written); };
  for (const Flags& flags : table) {
    for (const std::string& flag : split(flags.names, " ")) {
      const std::vector<std::string> names = split(flag, "|");
      if (std::ranges::count(names, written) > 0) return {names.front(), flags.arity};
      if (std::ranges::any_of(names, is_abbreviated)) found.push_back({names.front(), flags.arity});
    }
  }
  if (found.size() > 1) place.fail(excerpt(written) + " could be " + found[0].name + " or " + found[1].name);
  return found.empty() ? FlagName{written} : found.front();
}

}  // namespace

FlagName server_flag(const std::string& written, const Place& place) {
  return find_flag(server_flags, written, place);
}

FlagName router_flag(const std::string& written, const Place& place) {
  return find_flag(router_flags, written, place);
}

}  // namespace baton::sglang
