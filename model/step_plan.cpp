#include "model/step_plan.hpp"

#include <algorithm>
#include <stdexcept>

namespace baton::model {
namespace {

using kernels::divide_up;
using kernels::page_tokens;

static_assert(max_top_logprobs <= kernels::max_top_tokens);

// SplitMix64's output function: a bijection in which every bit depends on every bit.
std::uint64_t mix(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

bool all_within(std::span<const std::int32_t> values, int first, int end) {
  return std::all_of(values.begin(), values.end(), [=](int value) { return value >= first && value < end; });
}

int end_position(const Row& row) {
  return row.first_position + static_cast<int>(row.tokens.size());
}

}  // namespace

double uniform_at(std::uint64_t seed, int position) {
  constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
  const std::uint64_t bits = mix(mix(seed) + golden_ratio * static_cast<std::uint64_t>(position));
  return static_cast<double>(bits >> 11) * 0x1p-53;
}

StepPlan::StepPlan(Workspace& workspace, const Spec& spec, RunnerLimits limits, int block_tokens)
    : tokens(workspace, limits.max_step_tokens),
      slots(workspace, limits.max_step_tokens),
      rotations(workspace, static_cast<std::size_t>(limits.max_step_tokens) * spec.head_dim),
      query_blocks(workspace, limits.max_step_tokens / kernels::cpu_query_block_tokens + limits.max_rows),
      page_tables(workspace,
                  static_cast<std::size_t>(limits.max_rows) * divide_up(limits.max_context, page_tokens)),
      last_tokens(workspace, limits.max_rows),
      draws(workspace, limits.max_rows),
      rope_(spec),
      vocab_size_(spec.vocab_size),
      limits_(limits),
      block_tokens_(block_tokens) {}

void StepPlan::assign(std::span<const Row> rows, int pool_pages, int pending_draws) {
  require(std::ssize(rows) <= limits_.max_rows, "the step has too many rows");
  tokens.host.clear();
  slots.host.clear();
  rotations.host.clear();
  query_blocks.host.clear();
  page_tables.host.clear();
  last_tokens.host.clear();
  draws.host.clear();
  for (const Row& row : rows) {
    check(row, pool_pages, pending_draws);
    add_tokens(row);
    if (row.sampling != nullptr) add_draw(row);
  }
  std::vector<kernels::QueryBlock>& blocks = query_blocks.host;
  const auto is_single = [](const kernels::QueryBlock& block) { return block.tokens == 1; };
  single_blocks_ = static_cast<int>(std::partition(blocks.begin(), blocks.end(), is_single) - blocks.begin());
}

void StepPlan::upload(kernels::Device& device) const {
  tokens.upload(device);
  slots.upload(device);
  rotations.upload(device);
  query_blocks.upload(device);
  page_tables.upload(device);
  last_tokens.upload(device);
  draws.upload(device);
}

void StepPlan::check(const Row& row, int pool_pages, int pending_draws) const {
  require(!row.tokens.empty(), "a row has no tokens");
  require(token_count() + std::ssize(row.tokens) <= limits_.max_step_tokens, "the step has too many tokens");
  require(row.first_position >= 0 && row.first_position + std::ssize(row.tokens) <= limits_.max_context,
          "a row goes past the context length");
  require(all_within(row.tokens, -pending_draws, vocab_size_), "a row has a token outside the vocabulary");
  const int pages = divide_up(end_position(row), page_tokens);
  require(pages <= std::ssize(row.pages), "a row has too few pages");
  require(all_within(row.pages.first(pages), 0, pool_pages), "a row has a page outside the pool");
}

void StepPlan::add_tokens(const Row& row) {
  const auto count = static_cast<int>(row.tokens.size());
  for (int first = 0; first < count; first += block_tokens_) {
    query_blocks.host.push_back({.first_row = token_count() + first,
                                 .tokens = std::min(block_tokens_, count - first),
                                 .first_position = row.first_position + first,
                                 .page_table = static_cast<std::int32_t>(page_tables.host.size())});
  }
  const auto pages = row.pages.first(divide_up(end_position(row), page_tokens));
  page_tables.host.insert(page_tables.host.end(), pages.begin(), pages.end());
  tokens.host.insert(tokens.host.end(), row.tokens.begin(), row.tokens.end());
  for (int position = row.first_position; position < end_position(row); ++position) {
    slots.host.push_back({pages[position / page_tokens], position % page_tokens});
    rope_.append_rotation(position, rotations.host);
  }
}

void StepPlan::add_draw(const Row& row) {
  const Sampling& sampling = *row.sampling;
  last_tokens.host.push_back(token_count() - 1);
  draws.host.push_back({.temperature = sampling.temperature,
                        .top_p = sampling.top_p,
                        .top_k = sampling.top_k,
                        .uniform = uniform_at(row.seed, end_position(row)),
                        .logprobs = sampling.top_logprobs.has_value(),
                        .top_tokens = std::clamp(sampling.top_logprobs.value_or(0), 0,
                                                 std::min(max_top_logprobs, vocab_size_))});
}

}  // namespace baton::model
