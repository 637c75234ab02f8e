#include "model/cache/handoff.hpp"

#include <doctest/doctest.h>

#include <array>
#include <numeric>

#include "model/cache/kv_cache.hpp"

namespace baton::model {
namespace {

constexpr std::array tp_sizes{1, 2, 4, 8};

CacheLayout two_streams(int query_heads, int kv_heads) {
  return {
      .page_tokens = 32,
      .streams = {{.layers = 2, .row_bytes = 6, .heads = kv_heads, .query_heads = query_heads},
                  {.layers = 3, .row_bytes = 5, .tokens_per_row = 4, .placement = Placement::replicated}}};
}

void check_received_once(const CacheLayout& layout, int source_tp, Shard target) {
  for (int stream = 0; stream < std::ssize(layout.streams); ++stream) {
    std::vector<int> received(layout.streams[stream].heads);
    for (int rank = 0; rank < source_tp; ++rank) {
      const Range held = held_heads(layout.streams[stream], {rank, source_tp});
      for (const KvPart& part : handoff_parts(layout, {rank, source_tp}, target)) {
        if (part.stream != stream) continue;
        CHECK(
            (part.heads > 0 && part.first_head >= held.first && part.first_head + part.heads <= held.end()));
        for (int head = 0; head < part.heads; ++head) ++received.at(part.first_head + head);
      }
    }
    const Range wanted = held_heads(layout.streams[stream], target);
    std::vector<int> expected(received.size());
    std::fill_n(expected.begin() + wanted.first, wanted.count, 1);
    CHECK(received == expected);
  }
}

TEST_CASE("a target gets each head that it holds exactly once") {
  for (const int kv_heads : {1, 2, 3, 5, 8, 12}) {
    for (const int group_size : {1, 2, 3, 7}) {
      for (const int source_tp : tp_sizes) {
        for (const int target_tp : tp_sizes) {
          INFO(kv_heads, " groups of ", group_size, ", TP ", source_tp, " to TP ", target_tp);
          for (int rank = 0; rank < target_tp; ++rank) {
            check_received_once(two_streams(kv_heads * group_size, kv_heads), source_tp, {rank, target_tp});
          }
        }
      }
    }
  }
}

TEST_CASE("SmolLM2's heads are dealt unevenly, and a page holds what the rank needs") {
  const Spec spec{.layers = 30, .heads = 9, .attention = {.kv_heads = 3, .head_dim = 64}};
  const CacheLayout layout = cache_layout(spec, KvDtype::bf16);
  const std::size_t one_head = std::size_t{30} * 32 * 2 * 64 * 2;
  CHECK(units_of({0, 2}, 9) == Range{0, 4});
  CHECK(units_of({1, 2}, 9) == Range{4, 5});
  CHECK(held_heads(layout.streams[0], {1, 2}) == Range{1, 2});
  CHECK(page_bytes(layout, {}) == 3 * one_head);
  CHECK(page_bytes(layout, {1, 2}) == 2 * one_head);
  CHECK(page_bytes(cache_layout(spec, KvDtype::f32), {7, 8}) == 2 * one_head);
  CHECK(handoff_bytes(layout, handoff_parts(layout, {}, {}), 33) == 2 * 3 * one_head);
}

TEST_CASE("gather and scatter move every declared stream, and touch no other page") {
  const CacheLayout layout = two_streams(6, 3);
  const auto device = kernels::make_reference_device();
  KvCache cache(*device, layout, {}, 4);
  const std::vector<KvPart> parts = handoff_parts(layout, {}, {});
  std::vector<unsigned char> sent(handoff_bytes(layout, parts, 40));
  REQUIRE(sent.size() == 2 * (2 * 3 * 32 * 6 + 3 * 8 * 5));
  std::iota(sent.begin(), sent.end(), 1);
  cache.scatter(parts, std::array{3, 1}, 64, 40, std::as_bytes(std::span(sent)));

  std::vector<unsigned char> back(sent.size());
  cache.gather(parts, std::array{3, 1, 0}, 64, 40, std::as_writable_bytes(std::span(back)));
  CHECK(back == sent);
  cache.gather(parts, std::array{0, 2}, 0, 64, std::as_writable_bytes(std::span(back)));
  CHECK(back == std::vector<unsigned char>(sent.size()));
}

}  // namespace
}  // namespace baton::model
