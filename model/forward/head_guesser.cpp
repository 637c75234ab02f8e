#include "model/forward/head_guesser.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace baton::model {

using kernels::Activations;

int HeadGuesser::max_drafts() const {
  return decoder_.draft_head() != nullptr ? decoder_.draft_head()->max_drafts() : 0;
}

std::vector<HeadGuess> HeadGuesser::guess(std::span<const HeadQuery> queries, std::vector<float>* logits) {
  if (logits != nullptr) logits->resize(queries.size() * rank_.spec.vocab_size);
  if (queries.empty()) return {};
  plan_samples(queries);
  decoder_.draft_head()->start_round(rounds_.next(queries));
  sample(logits != nullptr ? std::span(*logits) : std::span<float>());
  return await_guesses();
}

// The queries are planned as the rows of a step. That checks them, and gives each the request with which the
// model would sample.
void HeadGuesser::plan_samples(std::span<const HeadQuery> queries) const {
  std::vector<Row> rows;
  for (const HeadQuery& query : queries) {
    if (std::ssize(query.tokens) > max_drafts())
      throw std::invalid_argument("a query has too many drafts for the head");
    if (query.sampling == nullptr) throw std::invalid_argument("a query does not say how to sample");
    rows.push_back({.tokens = query.tokens,
                    .first_position = query.first_position,
                    .pages = query.pages,
                    .sampling = query.sampling,
                    .seed = query.seed,
                    .state = query.state,
                    .changes = query.changes});
  }
  plan_.assign(rows, rank_.cache->pages(), 0);
  if (plan_.token_count() > rank_.limits.max_verified_tokens)
    throw std::invalid_argument("the queries have too many tokens");
  for (kernels::SampleRequest& request : plan_.samples.host) {
    request.logprobs = true;
    request.top_tokens = 0;
  }
  plan_.samples.upload(*rank_.device);
}

void HeadGuesser::sample(std::span<float> logits_out) const {
  kernels::Device& device = *rank_.device;
  const int vocab_size = rank_.spec.vocab_size;
  const int at_once = decoder_.vocabulary().logit_table().rows;
  for (int first = 0; first < plan_.sample_count(); first += at_once) {
    const Activations logits =
        decoder_.draft_head()->logits({first, std::min(at_once, plan_.sample_count() - first)});
    for (int row = 0; row < logits.rows && !logits_out.empty(); ++row) {
      device.download(logits.row(row), std::as_writable_bytes(logits_out.first(vocab_size)));
      logits_out = logits_out.subspan(vocab_size);
    }
    const Activations processed =
        changes_.process_logits(device, logits, std::span(plan_.changes).subspan(first));
    device.sample({logits, vocab_size, plan_.samples.on_device + first, results_ + first, processed});
  }
}

std::vector<HeadGuess> HeadGuesser::await_guesses() const {
  kernels::Device& device = *rank_.device;
  std::vector<kernels::SampleResult> results(plan_.sample_count());
  const Activations table = decoder_.draft_head()->confidence_logits();
  std::vector<float> confidence_logits(results.size() * table.width);
  device.download(results_, std::as_writable_bytes(std::span(results)));
  if (table.rows > 0) device.download(table.data, std::as_writable_bytes(std::span(confidence_logits)));
  device.synchronize();
  if (rank_.collective != nullptr) rank_.collective->check();

  std::vector<HeadGuess> guesses;
  for (const kernels::SampleResult& result : results) {
    const float confidence = table.rows > 0
                                 ? 1 / (1 + std::exp(-confidence_logits[guesses.size() * table.width]))
                                 : std::exp(result.chosen.score);
    guesses.push_back({result.chosen.token, std::isnan(confidence) ? 0 : std::min(confidence, 1.0F)});
  }
  return guesses;
}

}  // namespace baton::model
