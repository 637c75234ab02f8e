#include "model/forward/step/step_plan.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace baton::model {
namespace {

using kernels::divide_up;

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

int last_storing_layer(const Spec& spec) {
  int layer = spec.layers - 1;
  while (spec.has_gqa() && spec.parts[layer].shares) --layer;
  return layer;
}

StepPlan::StepPlan(Workspace& workspace, const Spec& spec, const CacheLayout& layout, RunnerLimits limits,
                   int block_tokens, const StepPlan* whole)
    : tokens(workspace, limits.max_step_tokens),
      next_tokens(workspace, layout.depends_on_next_token ? limits.max_step_tokens : 0),
      positions(workspace, limits.max_step_tokens),
      slots(workspace, limits.max_step_tokens),
      places(workspace, limits.max_step_tokens),
      query_blocks(workspace, limits.max_step_tokens / kernels::cpu_query_block_tokens + limits.max_rows),
      page_tables(workspace, static_cast<std::size_t>(limits.max_rows) *
                                 (divide_up(limits.max_context, layout.page_tokens) + layout.state_pages)),
      first_tokens(workspace, limits.max_rows),
      last_tokens(workspace, limits.max_rows),
      samples(workspace, limits.max_rows),
      picking_tokens(workspace, spec.draft_head.shares_picks ? limits.max_rows : 0),
      scores(workspace, limits.max_step_tokens),
      step_indices_(whole != nullptr ? whole->last_tokens.on_device : nullptr),
      ropes_(ropes_of(spec)),
      needs_slots_(spec.has_gqa()),
      needs_places_(!needs_slots_ || layout.state_pages > 0 || last_storing_layer(spec) < spec.layers - 1),
      page_tokens_(layout.page_tokens),
      state_pages_(layout.state_pages),
      vocab_size_(spec.vocab_size),
      limits_(limits),
      block_tokens_(block_tokens) {
  for (const Rope& rope : ropes_) {
    kernels::Device* device = workspace.device();
    rope_tables_.push_back(device != nullptr ? rope.place(*device) : kernels::RopeTable());
    rope_tables_.back().table =
        workspace.array<float>(static_cast<std::size_t>(limits.max_step_tokens) * rope.channels());
  }
  if (whole != nullptr || last_storing_layer(spec) == spec.layers - 1) return;
  limits.max_step_tokens = limits.max_rows;
  sampling_tokens_ = std::make_unique<StepPlan>(workspace, spec, layout, limits, block_tokens, this);
}

void StepPlan::clear() {
  tokens.host.clear();
  next_tokens.host.clear();
  picking_tokens.host.clear();
  slots.host.clear();
  places.host.clear();
  positions.host.clear();
  query_blocks.host.clear();
  page_tables.host.clear();
  first_tokens.host.clear();
  last_tokens.host.clear();
  samples.host.clear();
  changes.clear();
  scores.host.clear();
  scored_states.clear();
  fresh_blocks_ = 0;
  longest_context_ = 0;
  if (sampling_tokens_ != nullptr) sampling_tokens_->clear();
}

void StepPlan::assign(std::span<const Row> rows, int pool_pages, int pending_samples) {
  require(std::ssize(rows) <= limits_.max_rows, "the step has too many rows");
  clear();
  has_drafts_ = std::ranges::count(rows, 0, &Row::drafts) < std::ssize(rows);
  for (const Row& row : rows) {
    check(row, pool_pages, pending_samples);
    if (has_drafts_) check_drafts(row);
    add_tokens(row);
    if (row.sampling != nullptr) add_samples(row);
    add_next_tokens(row);
    if (!row.scoring.tokens.empty()) add_scores(row);
  }
  sort_blocks();

  if (sampling_tokens_ == nullptr || sample_count() == token_count()) return;
  auto last = last_tokens.host.begin();
  for (const Row& row : rows) {
    if (row.sampling != nullptr) sampling_tokens_->add_last_token(row, places.host[*last++]);
  }
}

void StepPlan::assign_guesses(std::span<const Row> rows) {
  clear();
  for (const Row& row : rows) add_tokens(row);
  for (kernels::TokenPlace& place : places.host) place.is_tentative = true;
  sort_blocks();
}

void StepPlan::sort_blocks() {
  std::vector<kernels::QueryBlock>& blocks = query_blocks.host;
  const auto is_single = [](const kernels::QueryBlock& block) { return block.tokens == 1; };
  single_blocks_ = static_cast<int>(std::partition(blocks.begin(), blocks.end(), is_single) - blocks.begin());
}

// The token keeps its place in the whole step, which says where its window's fresh blocks are.
void StepPlan::add_last_token(const Row& row, const kernels::TokenPlace& in_step) {
  add_tokens({.tokens = row.tokens.last(1),
              .first_position = in_step.position,
              .pages = row.pages,
              .state = row.state});
  places.host.back().first_position = in_step.first_position;
  places.host.back().first_fresh_block = in_step.first_fresh_block;
  single_blocks_ = token_count();
}

void StepPlan::pad_for_graph(int rows, std::int32_t spare_page) {
  const Token token = 0;
  const Sampling greedy{.temperature = 0};
  const std::vector state(state_pages_, spare_page);
  const Row padding{.tokens = {&token, 1}, .pages = {&spare_page, 1}, .sampling = &greedy, .state = state};
  while (token_count() < rows) {
    add_tokens(padding);
    add_samples(padding);
    add_next_tokens(padding);
  }
  longest_context_ = limits_.max_context;

  // A graph's launches are those of a step with a row for each token.
  std::vector<kernels::QueryBlock>& blocks = query_blocks.host;
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const kernels::QueryBlock block = blocks[index];
    if (block.tokens > 1)
      blocks.push_back({block.first_row + 1, block.tokens - 1, block.first_position + 1, block.page_table});
    blocks[index].tokens = 1;
  }
  single_blocks_ = static_cast<int>(blocks.size());
  first_tokens.host.resize(places.host.size());
  std::iota(first_tokens.host.begin(), first_tokens.host.end(), 0);
}

void StepPlan::keep(std::span<const int> kept) {
  int row = -1;
  for (kernels::TokenPlace& place : places.host) {
    if (place.is_first()) ++row;
    assert(!place.is_tentative || (kept[row] >= 0 && kept[row] <= place.step_tokens()));
    place.end_position = place.first_position + (std::exchange(place.is_tentative, false) ? kept[row] : 0);
  }
}

void StepPlan::make_rope_tables(kernels::Device& device) const {
  for (kernels::RopeTable op : rope_tables_) {
    op.positions = positions.on_device;
    op.tokens = token_count();
    device.make_rope_table(op);
  }
}

void StepPlan::upload(kernels::Device& device) const {
  tokens.upload(device);
  next_tokens.upload(device);
  picking_tokens.upload(device);
  slots.upload(device);
  places.upload(device);
  positions.upload(device);
  query_blocks.upload(device);
  page_tables.upload(device);
  first_tokens.upload(device);
  last_tokens.upload(device);
  samples.upload(device);
  scores.upload(device);
  if (sampling_tokens_ != nullptr && sampling_tokens_->token_count() > 0) sampling_tokens_->upload(device);
}

void StepPlan::check(const Row& row, int pool_pages, int pending_samples) const {
  require(!row.tokens.empty(), "a row has no tokens");
  require(token_count() + std::ssize(row.tokens) <= limits_.max_step_tokens, "the step has too many tokens");
  require(row.first_position >= 0 && row.first_position + std::ssize(row.tokens) <= limits_.max_context,
          "a row goes past the context length");
  require(all_within(row.tokens, -pending_samples, vocab_size_), "a row has a token outside the vocabulary");
  require(next_tokens.capacity == 0 || all_within({&row.next_token, 1}, 0, vocab_size_),
          "a row's next token is outside the vocabulary");
  require(next_tokens.capacity == 0 || all_within(row.tokens.subspan(1), 0, vocab_size_),
          "a row has a pending token after its first");
  const int pages = divide_up(end_position(row), page_tokens_);
  require(pages <= std::ssize(row.pages), "a row has too few pages");
  require(row.state.size() == state_pages_, "a row has the wrong number of pages for its state");
  for (const auto table : {row.pages.first(pages), row.state, row.restore_from, row.save_to}) {
    require(all_within(table, 0, pool_pages), "a row has a page outside the pool");
  }
}

void StepPlan::check_drafts(const Row& row) const {
  require(row.drafts == std::ssize(row.tokens) - 1 && row.sampling != nullptr && row.scoring.tokens.empty(),
          "a step with drafts has a row that does not decode");
  require(token_count() + std::ssize(row.tokens) <= std::min(limits_.max_verified_tokens, limits_.max_rows),
          "the step has too many drafts");
  if (state_pages_ == 0) return;
  require(row.drafts <= max_drafts_with_state, "a row has too many drafts for a model with state");
  require(row.first_position / page_tokens_ == (end_position(row) - 1) / page_tokens_,
          "a row's drafts go on into another page, in a model with state");
}

void StepPlan::add_tokens(const Row& row) {
  std::vector<std::int32_t>& tables = page_tables.host;
  const auto page_table = static_cast<int>(tables.size());
  // A block of guesses may go on past the sequence's pages, if its layers read only the state.
  const auto pages =
      row.pages.first(std::min<std::size_t>(divide_up(end_position(row), page_tokens_), row.pages.size()));
  tables.insert(tables.end(), pages.begin(), pages.end());
  if (needs_slots_) add_slots(row, page_table);
  if (needs_places_) add_places(row, page_table);
  tables.insert(tables.end(), row.state.begin(), row.state.end());
  tokens.host.insert(tokens.host.end(), row.tokens.begin(), row.tokens.end());
  for (int position = row.first_position; position < end_position(row); ++position) {
    positions.host.push_back(position);
  }
  longest_context_ = std::max(longest_context_, end_position(row));
}

void StepPlan::add_slots(const Row& row, int page_table) {
  const auto count = static_cast<int>(row.tokens.size());
  for (int first = 0; first < count; first += block_tokens_) {
    query_blocks.host.push_back({.first_row = token_count() + first,
                                 .tokens = std::min(block_tokens_, count - first),
                                 .first_position = row.first_position + first,
                                 .page_table = page_table});
  }
  for (int position = row.first_position; position < end_position(row); ++position) {
    slots.host.push_back({row.pages[position / page_tokens_], position % page_tokens_});
  }
}

void StepPlan::add_places(const Row& row, int page_table) {
  const auto state_table = static_cast<int>(page_tables.host.size());
  for (int position = row.first_position; position < end_position(row); ++position) {
    places.host.push_back({position, row.first_position, end_position(row), page_table, state_table,
                           fresh_blocks_, row.drafts > 0});
  }
  first_tokens.host.push_back(token_count());
  fresh_blocks_ += (end_position(row) - 1) / kernels::page_tokens - row.first_position / kernels::page_tokens;
}

void StepPlan::add_samples(const Row& row) {
  const Sampling& sampling = *row.sampling;
  for (int index = 0; index <= row.drafts; ++index) {
    const int later_drafts = row.drafts - index;
    changes.push_back(index == 0                  ? row.changes
                      : row.draft_changes.empty() ? nullptr
                                                  : row.draft_changes[index - 1]);
    last_tokens.host.push_back(token_count() - 1 - later_drafts);
    samples.host.push_back(
        {.temperature = sampling.temperature,
         .top_p = sampling.top_p,
         .top_k = sampling.top_k,
         .uniform = uniform_at(row.seed, row.skipped_tokens + end_position(row) - later_drafts),
         .logprobs = sampling.top_logprobs.has_value(),
         .top_tokens = reported_tokens(sampling.top_logprobs.value_or(0)),
         .min_p = sampling.min_p,
         .is_processed = changes.back() != nullptr});
  }
}

// Call it after the row's samples are added.
void StepPlan::add_next_tokens(const Row& row) {
  if (next_tokens.capacity == 0) return;
  std::vector<Token>& next = next_tokens.host;
  next.insert(next.end(), row.tokens.begin() + 1, row.tokens.end() - row.drafts);
  if (row.sampling == nullptr) return next.push_back(row.next_token);
  for (int sample = sample_count() - 1 - row.drafts; sample < sample_count(); ++sample)
    next.push_back(pending_token(sample));
}

void StepPlan::add_scores(const Row& row) {
  const Scoring& scoring = row.scoring;
  const auto count = static_cast<int>(scoring.tokens.size());
  const int first_state = scoring.first_position - 1;
  require(first_state >= row.first_position && first_state + count <= end_position(row),
          "a row scores a token that follows none of its own");
  require(all_within(scoring.tokens, 0, vocab_size_), "a row scores a token outside the vocabulary");
  scored_states.push_back({token_count() - (end_position(row) - first_state), count});
  for (const Token token : scoring.tokens) {
    scores.host.push_back(
        {.logprobs = true, .top_tokens = reported_tokens(scoring.top_tokens), .given_token = token});
  }
}

int StepPlan::reported_tokens(int asked) const {
  return std::clamp(asked, 0, std::min(max_top_logprobs, vocab_size_));
}

}  // namespace baton::model
