// Prints the mean KL divergence from the model in f32 to the model in its fastest arithmetic, for each
// quantization named. As in llama-perplexity, each chunk of tokens is a separate sequence, which is scored
// from its middle to its second-to-last token.
//
//   divergence MODEL_FOLDER CHUNK_TOKENS none|int8|int4... < TOKEN_IDS
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <exception>
#include <iostream>
#include <iterator>
#include <numeric>
#include <string>
#include <thread>

#include "model/config/read_spec.hpp"
#include "model/forward/runner.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::model {
namespace {

class Scorer {
 public:
  Scorer(const std::filesystem::path& folder, const Spec& spec, KvDtype kv_dtype, int chunk)
      : device_(kernels::make_cpu_device(static_cast<int>(std::thread::hardware_concurrency()),
                                         kernels::precision_for(kv_dtype))),
        weights_(Descriptor(pack_weights(folder, spec)).get()),
        pages_(kernels::divide_up(chunk, kernels::page_tokens)),
        cache_(*device_, cache_layout(weights_.spec(), kv_dtype), {}, static_cast<int>(pages_.size())),
        runner_(*device_, nullptr, weights_, cache_, {}, {chunk, chunk, chunk}) {
    std::iota(pages_.begin(), pages_.end(), 0);
  }

  std::vector<float> logits(std::span<const Token> tokens) {
    const Sampling greedy{.temperature = 0};
    const int middle = static_cast<int>(tokens.size()) / 2;
    std::vector<Row> rows{{tokens.first(middle), 0, pages_}};
    for (int position = middle; position + 1 < std::ssize(tokens); ++position) {
      rows.push_back({tokens.subspan(position, 1), position, pages_, &greedy});
    }
    std::vector<float> logits;
    runner_.run(rows, &logits);
    return logits;
  }

 private:
  std::unique_ptr<kernels::Device> device_;
  Weights weights_;
  std::vector<std::int32_t> pages_;
  KvCache cache_;
  Runner runner_;
};

double log_of_total(std::span<const float> logits) {
  const double highest = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - highest);
  return highest + std::log(total);
}

double divergence(std::span<const float> exact, std::span<const float> rounded) {
  const double exact_total = log_of_total(exact);
  const double rounded_total = log_of_total(rounded);
  double sum = 0;
  for (std::size_t token = 0; token < exact.size(); ++token) {
    const double logprob = exact[token] - exact_total;
    sum += std::exp(logprob) * (logprob - (rounded[token] - rounded_total));
  }
  return sum;
}

void print_divergences(const std::filesystem::path& folder, int chunk, std::span<const Token> tokens,
                       std::span<char*> quantizations) {
  Spec spec = read_spec(folder);
  Scorer exact(folder, spec, KvDtype::f32, chunk);
  std::deque<Scorer> rounded;
  for (const char* name : quantizations) {
    spec.quantization = quantization_named(name);
    rounded.emplace_back(folder, spec, KvDtype::bf16, chunk);
  }
  std::vector<double> sums(rounded.size());
  std::size_t count = 0;
  for (; std::ssize(tokens) >= chunk; tokens = tokens.subspan(chunk)) {
    const std::vector<float> left = exact.logits(tokens.first(chunk));
    count += left.size() / spec.vocab_size;
    for (std::size_t index = 0; index < rounded.size(); ++index) {
      const std::vector<float> right = rounded[index].logits(tokens.first(chunk));
      for (std::size_t at = 0; at < left.size(); at += spec.vocab_size) {
        sums[index] += divergence(std::span(left).subspan(at, spec.vocab_size),
                                  std::span(right).subspan(at, spec.vocab_size));
      }
    }
  }
  for (const double sum : sums) fmt::print("{}\n", sum / static_cast<double>(count));
}

}  // namespace
}  // namespace baton::model

int main(int argc, char** argv) try {
  using baton::model::Token;
  if (argc < 4)
    throw std::runtime_error("usage: divergence MODEL_FOLDER CHUNK_TOKENS none|int8|int4... < TOKEN_IDS");
  const std::vector<Token> tokens{std::istream_iterator<Token>(std::cin), std::istream_iterator<Token>()};
  baton::model::print_divergences(argv[1], std::stoi(argv[2]), tokens, std::span(argv, argc).subspan(3));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
