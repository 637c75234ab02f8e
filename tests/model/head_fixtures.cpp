#include "tests/model/head_fixtures.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/config/read_spec.hpp"
#include "model/weights/checkpoint_fit.hpp"

namespace baton::model::testing {
namespace {

nlohmann::json head_description(const std::string& name) {
  return nlohmann::json::parse(read_file(fixture("draft_heads") / name / "head.json"));
}

}  // namespace

HeadFixture::HeadFixture(const std::string& name)
    : FixtureCopy(head_description(name)["checkpoint"]),
      golden_(read_f32_tensors(fixture("draft_heads") / name / "golden.safetensors")) {
  const nlohmann::json description = head_description(name);
  text = read_golden(description["checkpoint"]).tokens;
  positions = description["positions"].get<std::vector<int>>();
  depths = static_cast<int>(golden_.at("logits").shape[1]);
  patch_config(description["config"].dump());
  std::filesystem::copy(fixture("draft_heads") / name / "head.safetensors", path());
  std::filesystem::rename(path() / "model.safetensors", path() / "base.safetensors");
  write_file(path() / "model.safetensors.index.json",
             R"({"weight_map": {"base": "base.safetensors", "head": "head.safetensors"}})");
}

Weights HeadFixture::load(std::vector<std::string>* warnings) const {
  const Spec declared = with_draft_head(read_spec(path()), path(), "{}", warnings);
  return Weights(
      Descriptor(pack_weights(path(), fit_to_checkpoint(declared, Checkpoint(path()), warnings))).get());
}

std::size_t HeadFixture::golden_row(int position, int depth) const {
  return (std::ranges::find(positions, position) - positions.begin()) * depths + depth;
}

std::span<const float> HeadFixture::golden_logits(int position, int depth) const {
  const TestTensor& logits = golden_.at("logits");
  return std::span(logits.values).subspan(golden_row(position, depth) * logits.shape[2], logits.shape[2]);
}

float HeadFixture::golden_confidence(int position, int depth, Token guess) const {
  if (golden_.contains("confidences")) return golden_.at("confidences").values[golden_row(position, depth)];
  const std::span logits = golden_logits(position, depth);
  float total = 0;
  for (const float logit : logits) total += std::exp(logit - logits[guess]);
  return 1 / total;
}

}  // namespace baton::model::testing
