#include "tests/model/group.hpp"

#include <doctest/doctest.h>
#include <pthread.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

namespace baton::model::testing {
namespace {

constexpr int sequence_pages = 13;
constexpr int page_stride = 37;  // Shares no factor with the pool's size.

float tree_sum(std::span<void* const> ranks, std::size_t index) {
  if (ranks.size() == 1) return static_cast<const float*>(ranks[0])[index];
  const std::size_t half = ranks.size() / 2;
  return tree_sum(ranks.first(half), index) + tree_sum(ranks.subspan(half), index);
}

void fill_with_nan(KvCache& cache, Shard shard) {
  for (const bool is_state : {false, true}) {
    const std::vector<KvPart> parts = handoff_parts(cache.layout(), {0, 1}, shard, is_state);
    const int tokens = cache.layout().page_tokens;
    const std::vector<std::byte> ones(handoff_bytes(cache.layout(), parts, tokens), std::byte{0xff});
    for (std::int32_t page = 0; page < cache.pages(); ++page)
      cache.scatter(parts, {&page, 1}, 0, tokens, ones);
  }
}

}  // namespace

struct Group::Meeting {
  explicit Meeting(int tp) : buffers(tp) { pthread_barrier_init(&barrier, nullptr, tp); }
  ~Meeting() { pthread_barrier_destroy(&barrier); }
  void wait() { pthread_barrier_wait(&barrier); }

  pthread_barrier_t barrier{};
  std::vector<void*> buffers;
};

struct Group::Rank final : kernels::Collective {
  Rank(const Weights& weights, const GroupOptions& options, Shard own, Meeting& shared)
      : shard(own),
        meeting(shared),
        device(options.reference
                   ? kernels::make_reference_device()
                   : kernels::make_cpu_device(options.threads, kernels::precision_for(options.kv_dtype))),
        cache(*device, cache_layout(weights.spec(), options.kv_dtype, options.kv_dtype), shard, pool_pages),
        runner(*device, shard.tp > 1 ? this : nullptr, weights, cache, shard, options.limits) {
    fill_with_nan(cache, shard);
  }

  // Each rank sums its own share of the elements, for everyone.
  void all_reduce(std::span<float> values) override {
    meeting.buffers[shard.rank] = values.data();
    meeting.wait();
    for (std::size_t index = shard.rank; index < values.size(); index += shard.tp) {
      const float sum = tree_sum(meeting.buffers, index);
      for (void* buffer : meeting.buffers) static_cast<float*>(buffer)[index] = sum;
    }
    meeting.wait();
  }

  void all_gather(std::span<std::byte> blocks) override {
    meeting.buffers[shard.rank] = blocks.data();
    meeting.wait();
    const std::size_t size = blocks.size() / shard.tp;
    for (void* buffer : meeting.buffers) {
      if (buffer == blocks.data()) continue;
      std::copy_n(&blocks[shard.rank * size], size, static_cast<std::byte*>(buffer) + shard.rank * size);
    }
    meeting.wait();
  }

  void abort() override { throw std::logic_error("a runner never aborts its group"); }

  Shard shard;
  Meeting& meeting;
  std::unique_ptr<kernels::Device> device;
  KvCache cache;
  Runner runner;
};

bool StepOutput::operator==(const StepOutput& other) const {
  const auto bits = std::as_bytes(std::span(logits));
  const auto other_bits = std::as_bytes(std::span(other.logits));
  return tokens == other.tokens && logits == other.logits &&
         std::equal(bits.begin(), bits.end(), other_bits.begin());
}

std::vector<std::int32_t> page_table(int sequence) {
  std::vector<std::int32_t> table(sequence_pages);
  for (int index = 0; index < sequence_pages; ++index)
    table[index] = (sequence * sequence_pages + index) * page_stride % pool_pages;
  return table;
}

// Those that would be another sequence's, eight on.
std::vector<std::int32_t> state_table(std::span<const std::int32_t> pages, int state_pages) {
  REQUIRE(state_pages <= sequence_pages);
  std::vector<std::int32_t> table(state_pages);
  for (int index = 0; index < state_pages; ++index) {
    table[index] = (pages.front() + (8 * sequence_pages + index) * page_stride) % pool_pages;
  }
  return table;
}

Group::Group(const Weights& weights, GroupOptions options) : meeting_(std::make_unique<Meeting>(options.tp)) {
  for (int rank = 0; rank < options.tp; ++rank) {
    ranks_.push_back(std::make_unique<Rank>(weights, options, Shard{rank, options.tp}, *meeting_));
  }
}

Group::~Group() = default;

StepOutput Group::run(std::span<const Row> given) {
  std::vector<Row> rows(given.begin(), given.end());
  std::vector<std::vector<std::int32_t>> states;
  for (Row& row : rows)
    row.state = states.emplace_back(state_table(row.pages, cache(0).layout().state_pages));
  std::vector<StepOutput> outputs(ranks_.size());
  on_each_rank([&](std::size_t rank) {
    outputs[rank].tokens = ranks_[rank]->runner.run(rows, &outputs[rank].logits);
  });
  for (std::size_t rank = 1; rank < ranks_.size(); ++rank) CHECK(outputs[rank] == outputs[0]);
  return outputs[0];
}

HeadOutput Group::guess(std::span<const HeadQuery> given) {
  std::vector<HeadQuery> queries(given.begin(), given.end());
  std::vector<std::vector<std::int32_t>> states;
  for (HeadQuery& query : queries)
    query.state = states.emplace_back(state_table(query.pages, cache(0).layout().state_pages));
  std::vector<HeadOutput> outputs(ranks_.size());
  on_each_rank([&](std::size_t rank) {
    outputs[rank].guesses = ranks_[rank]->runner.guess_with_head(queries, &outputs[rank].logits);
  });
  for (const HeadOutput& output : outputs) CHECK(output.guesses == outputs[0].guesses);
  return outputs[0];
}

void Group::on_each_rank(const std::function<void(std::size_t)>& work) const {
  std::vector<std::jthread> followers;
  for (std::size_t rank = 1; rank < ranks_.size(); ++rank) followers.emplace_back(work, rank);
  work(0);
}

StepOutput Group::run(std::span<const Token> tokens, int first_position,
                      std::span<const std::int32_t> pages) {
  const Sampling greedy{.temperature = 0, .top_logprobs = 3};
  const Row row{tokens, first_position, pages, &greedy};
  return run({&row, 1});
}

std::vector<float> Group::all_logits(std::span<const Token> tokens) {
  const std::vector<std::int32_t> pages = page_table(0);
  std::vector<float> logits;
  for (int position = 0; position < std::ssize(tokens); ++position) {
    const StepOutput output = run(tokens.subspan(position, 1), position, pages);
    logits.insert(logits.end(), output.logits.begin(), output.logits.end());
  }
  return logits;
}

void Group::hand_off(std::span<const std::int32_t> pages, int tokens, Group& target,
                     std::span<const std::int32_t> target_pages) const {
  const CacheLayout& layout = ranks_[0]->cache.layout();
  send(pages, tokens, false, target, target_pages);
  send(state_table(pages, layout.state_pages), layout.state_pages * layout.page_tokens, true, target,
       state_table(target_pages, layout.state_pages));
}

void Group::send(std::span<const std::int32_t> pages, int tokens, bool is_state, Group& target,
                 std::span<const std::int32_t> target_pages) const {
  const CacheLayout& layout = ranks_[0]->cache.layout();
  const int chunk = 2 * layout.page_tokens;
  for (int first = 0; first < tokens; first += chunk) {
    const int count = std::min(chunk, tokens - first);
    const int first_page = first / layout.page_tokens;
    for (const auto& from : ranks_) {
      for (const auto& to : target.ranks_) {
        const std::vector<KvPart> parts = handoff_parts(layout, from->shard, to->shard, is_state);
        std::vector<std::byte> bytes(handoff_bytes(layout, parts, count));
        from->cache.gather(parts, pages.subspan(first_page), first, count, bytes);
        to->cache.scatter(parts, target_pages.subspan(first_page), first, count, bytes);
      }
    }
  }
}

Runner& Group::runner(int rank) {
  return ranks_.at(rank)->runner;
}

KvCache& Group::cache(int rank) {
  return ranks_.at(rank)->cache;
}

}  // namespace baton::model::testing
