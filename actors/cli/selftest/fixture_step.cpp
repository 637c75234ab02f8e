// Compares the logits of the tiny checkpoints with those that transformers computed in f32.
#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "actors/cli/selftest/steps.hpp"
#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::selftest {
namespace {

using kernels::Dtype;
using nlohmann::json;

// Logits must be within 2e-4, and a logprob is the difference of two such numbers.
constexpr double f32_tolerance = 4e-4;

class Fixture {
 public:
  explicit Fixture(const std::filesystem::path& folder)
      : weights_(model::Descriptor(model::pack_weights(folder, model::read_spec(folder))).get()),
        vocab_size_(weights_.spec().vocab_size),
        golden_file_(folder / "golden.safetensors") {
    const json golden = json::parse(std::ifstream(folder / "golden.json"));
    for (const char* part : {"prompt", "tokens"})
      tokens_.insert(tokens_.end(), golden.at(part).begin(), golden.at(part).end());
  }

  // The last token has none after it to score.
  int length() const { return static_cast<int>(tokens_.size()) - 1; }

  // The model's prediction after each token. The first `prompt` tokens run in one step, and the rest one by
  // one up to `end`.
  std::vector<model::SampledToken> predict(kernels::Device& device, Dtype kv, int prompt, int end) const {
    const model::CacheLayout layout = cache_layout(weights_.spec(), kv, kv);
    std::vector<std::int32_t> pages(layout.state_pages + kernels::divide_up(end, layout.page_tokens));
    std::iota(pages.begin(), pages.end(), 0);
    model::KvCache cache(device, layout, {}, static_cast<int>(pages.size()));
    model::Runner runner(device, nullptr, weights_, cache, {}, {prompt, 48, end});
    std::vector<model::SampledToken> all;
    for (int first = 0, count = prompt; first < end; first += std::exchange(count, 1)) {
      const model::Row row{
          .tokens = std::span(tokens_).subspan(first, count),
          .first_position = first,
          .pages = std::span(pages).subspan(layout.state_pages),
          .state = std::span(pages).first(layout.state_pages),
          .scoring = {std::span(tokens_).subspan(first + 1, count), first + 1, model::max_top_logprobs}};
      std::ranges::move(runner.run({&row, 1}), std::back_inserter(all));
    }
    return all;
  }

  struct Errors {
    double rms = 0;
    double largest = 0;
  };

  // The errors in the logprobs of the likeliest tokens.
  Errors errors(const std::vector<model::SampledToken>& predicted) const {
    const std::vector<float> golden = golden_logits(predicted.size());
    Errors errors;
    for (std::size_t position = 0; position < predicted.size(); ++position) {
      const std::span logits = std::span(golden).subspan(position * vocab_size_, vocab_size_);
      double total = 0;
      for (const float logit : logits) total += std::exp(logit);
      for (const model::TokenLogprob top : predicted[position].top) {
        const double error = std::abs(top.logprob - logits[top.token] + std::log(total));
        errors = {errors.rms + error * error, std::max(errors.largest, error)};
      }
    }
    return {std::sqrt(errors.rms / static_cast<double>(predicted.size() * model::max_top_logprobs)),
            errors.largest};
  }

 private:
  // A bundle has only the start of the file.
  std::vector<float> golden_logits(std::size_t positions) const {
    std::ifstream file(golden_file_, std::ios::binary);
    file.exceptions(std::ios::failbit);
    std::uint64_t header_bytes = 0;
    file.read(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
    std::string header(header_bytes, ' ');
    file.read(header.data(), std::ssize(header));
    file.seekg(json::parse(header).at("logits").at("data_offsets").at(0).get<std::streamoff>(),
               std::ios::cur);
    std::vector<float> golden(positions * vocab_size_);
    file.read(reinterpret_cast<char*>(golden.data()), std::ssize(std::as_bytes(std::span(golden))));
    return golden;
  }

  model::Weights weights_;
  std::size_t vocab_size_;
  std::filesystem::path golden_file_;
  std::vector<model::Token> tokens_;
};

}  // namespace

void check_fixtures(const Step& step) {
  const std::filesystem::path fixtures = find_data("fixtures", "tests/fixtures");
  std::unique_ptr<kernels::Device> device = step.make_device(kernels::Precision::f32);
  std::string failed;
  for (const char* name :
       {"llama", "qwen2", "qwen3", "qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant",
        "qwen3_5", "qwen3_5_moe", "gpt_oss", "glm_moe_dsa", "deepseek_v32", "gemma4", "gemma4_small"}) {
    constexpr int prompt = 67;  // From the next token on, DeepSeek-V4's indexer has a choice.
    const Fixture fixture(fixtures / name);
    const double largest = fixture.errors(fixture.predict(*device, Dtype::f32, prompt, prompt + 3)).largest;
    step.report(fmt::format("{}, with an f32 cache", name),
                fmt::format("largest error {:.1e}, of {:.0e} allowed", largest, f32_tolerance));
    if (!(largest <= f32_tolerance)) failed = name;
  }
  if (!step.on_gpu()) device = step.make_device();
  const json in_transformers = json::parse(std::ifstream(fixtures / "bf16_error.json"));
  for (const char* name : {"deepseek_v4_official", "deepseek_v4_quant"}) {
    const Fixture fixture(fixtures / name);
    const std::vector<model::SampledToken> prefilled =
        fixture.predict(*device, Dtype::bf16, fixture.length(), fixture.length());
    const Fixture::Errors errors = fixture.errors(prefilled);
    const Fixture::Errors theirs{in_transformers.at(name).at("rms"), in_transformers.at(name).at("largest")};
    step.report(fmt::format("{}, by default", name),
                fmt::format("RMS error {:.4f} and largest {:.2f}; transformers in bf16 has {:.4f} and {:.2f}",
                            errors.rms, errors.largest, theirs.rms, theirs.largest));
    if (!(errors.rms <= 2 * theirs.rms && errors.largest <= 2 * theirs.largest)) failed = name;
    const std::vector<model::SampledToken> decoded = fixture.predict(*device, Dtype::bf16, 3, 9);
    if (!std::ranges::equal(decoded, std::span(prefilled).first(decoded.size()))) {
      throw std::runtime_error(fmt::format("{} has other bits as one prompt than token by token", name));
    }
  }
  if (!failed.empty()) throw std::runtime_error(fmt::format("{} is too far from transformers", failed));
}

}  // namespace baton::selftest
