// Prints the mean KL divergence of the int8 model from the unquantized model. As in llama-perplexity, each
// chunk of tokens is a separate sequence, which is scored from its middle to its second-to-last token.
//
//   int8_divergence MODEL_FOLDER CHUNK_TOKENS < TOKEN_IDS
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <iostream>
#include <iterator>
#include <numeric>
#include <string>
#include <thread>

#include "model/forward/runner.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::model {
namespace {

class Scorer {
 public:
  Scorer(const std::filesystem::path& folder, const Spec& spec, int chunk)
      : weights_(Descriptor(pack_weights(folder, spec)).get()),
        pages_(kernels::divide_up(chunk, kernels::page_tokens)),
        cache_(*device_, cache_layout(weights_.spec(), KvDtype::bf16), {}, static_cast<int>(pages_.size())),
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
  std::unique_ptr<kernels::Device> device_ =
      kernels::make_cpu_device(static_cast<int>(std::thread::hardware_concurrency()));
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

double mean_divergence(const std::filesystem::path& folder, int chunk, std::span<const Token> tokens) {
  Spec spec = read_spec(folder);
  Scorer exact(folder, spec, chunk);
  spec.quantizes = true;
  Scorer rounded(folder, spec, chunk);
  double sum = 0;
  int count = 0;
  for (; std::ssize(tokens) >= chunk; tokens = tokens.subspan(chunk)) {
    const std::vector<float> left = exact.logits(tokens.first(chunk));
    const std::vector<float> right = rounded.logits(tokens.first(chunk));
    for (std::size_t at = 0; at < left.size(); at += spec.vocab_size, ++count) {
      sum += divergence(std::span(left).subspan(at, spec.vocab_size),
                        std::span(right).subspan(at, spec.vocab_size));
    }
  }
  return sum / count;
}

}  // namespace
}  // namespace baton::model

int main(int argc, char** argv) try {
  using baton::model::Token;
  if (argc != 3) throw std::runtime_error("usage: int8_divergence MODEL_FOLDER CHUNK_TOKENS < TOKEN_IDS");
  const std::vector<Token> tokens{std::istream_iterator<Token>(std::cin), std::istream_iterator<Token>()};
  fmt::print("{}\n", baton::model::mean_divergence(argv[1], std::stoi(argv[2]), tokens));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
