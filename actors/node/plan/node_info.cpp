#include "actors/node/plan/node_info.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>
#include <utility>

#include "actors/node/plan/plan.hpp"
#include "model/spec/json_file.hpp"
#include "model/text/tokenizer/tokenizer.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::cli {
namespace {

namespace fs = std::filesystem;

std::string as_fact(std::uint64_t digest) {
  return fmt::format("{:016x}", digest);
}

std::uint64_t digest_of(const model::Checkpoint& checkpoint, const model::WantedTensor& wanted) {
  constexpr std::uint64_t piece_bytes = 1 << 20;
  const model::Checkpoint::Tensor tensor = checkpoint.find(wanted);
  const std::uint64_t bytes = wanted.elements() * model::stored_bytes(tensor.type);
  std::uint64_t digest = XXH3_64bits(wanted.name.data(), wanted.name.size());
  std::vector<std::byte> piece;
  for (std::uint64_t offset = 0; offset < bytes; offset += piece.size()) {
    piece.resize(std::min(piece_bytes, bytes - offset));
    checkpoint.read(tensor, offset, piece);
    digest = XXH3_64bits_withSeed(piece.data(), piece.size(), digest);
  }
  return digest;
}

// The sum of the tensors' digests, so it does not depend on how the tensors are split among files or threads.
std::uint64_t digest_of_weights(const fs::path& folder, const model::Spec& spec) {
  constexpr std::size_t threads = 16;
  const model::Checkpoint checkpoint(folder);
  const std::vector<model::WantedTensor> tensors =
      model::weight_layout(fit_to_checkpoint(spec, checkpoint)).tensors();
  const auto sum_from = [&](std::size_t first) {
    std::uint64_t sum = 0;
    for (std::size_t index = first; index < tensors.size(); index += threads)
      sum += digest_of(checkpoint, tensors[index]);
    return sum;
  };
  std::vector<std::future<std::uint64_t>> parts;
  for (std::size_t first = 0; first < threads; ++first)
    parts.push_back(std::async(std::launch::async, sum_from, first));
  std::uint64_t sum = 0;
  for (auto& part : parts) sum += part.get();
  return sum;
}

// The digest covers only the settings in config.json: not its formatting, nor who saved it.
std::uint64_t digest_of_config(const fs::path& folder) {
  nlohmann::json settings = model::read_json_object(folder / "config.json");
  settings.erase("_name_or_path");
  settings.erase("transformers_version");
  const std::string text = settings.dump();
  return XXH3_64bits(text.data(), text.size());
}

// Nodes must agree on the vocabulary, because each rank matches a grammar against the token bytes of its own
// tokenizer.
std::uint64_t digest_of_vocabulary(const fs::path& folder) {
  const model::Tokenizer tokenizer(folder);
  std::uint64_t digest = 0;
  for (model::Token token = 0; std::cmp_less(token, tokenizer.size()); ++token) {
    const std::string_view bytes = tokenizer.bytes_of(token);
    digest = XXH3_64bits_withSeed(bytes.data(), bytes.size(), digest);
  }
  return digest;
}

// Either every group of a config uses the dummy device or no group does, so the first group tells.
bool is_dummy(const config::Config& config) {
  return (config.groups.empty() ? config.other_groups : config.groups).front().device == "dummy";
}

}  // namespace

std::string overrides_fact(const config::Config& config) {
  const auto overrides = nlohmann::json::parse(config.model.config_overrides);
  return overrides.empty() ? "" : overrides.dump();
}

msg::NodeCard make_node_info(const config::Config& config, const fs::path& model_folder,
                             const model::Spec& spec, int context_length) {
  msg::NodeCard card;
  card.set_name(config.node.name);
  card.set_version(BATON_VERSION);
  if (config.nodes.empty()) return card;
  const auto add = [&](const char* name, const std::string& value) {
    msg::Fact& fact = *card.add_facts();
    fact.set_name(name);
    fact.set_value(value);
  };
  const bool has_weights = config.model.load_format != "dummy";
  const std::string overrides = overrides_fact(config);
  add("the digest of the model's config.json",
      as_fact(digest_of_config(model_folder)) +
          (overrides.empty() ? "" : " with config_overrides " + overrides) +
          (spec.has_draft_head() ? " with its draft head, for [speculation]" : ""));
  add("the digest of the model's weights",
      has_weights ? as_fact(digest_of_weights(model_folder, spec)) : "dummy");
  add("the device", is_dummy(config) ? "dummy" : "real");
  add("model.quantization", config.model.quantization);
  add("model.kv_dtype", config.model.kv_dtype);
  add("model.index_dtype", config.model.index_dtype);
  add("model.context_length", std::to_string(context_length));
  add("the page size", std::to_string(layout_for(config, spec).page_tokens));
  card.set_kv_transport(config.cluster.kv_transport);
  msg::Fact& vocabulary = *card.add_unkeyed_facts();
  vocabulary.set_name("the digest of the tokenizer's vocabulary");
  vocabulary.set_value(as_fact(digest_of_vocabulary(model_folder)));
  return card;
}

}  // namespace baton::cli
