// The vectorised kernels, compiled once for each instruction set. Each call is one thread's task.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/ops/mla.hpp"

namespace baton::kernels::cpu {

// A strip is the weight rows of one GEMM task. Its four panels are four streams of memory, and give enough
// independent sums to hide the latency of a multiply-add when there is one token.
inline constexpr int strip_panels = 4;
inline constexpr int strip_rows = strip_panels * panel_rows;

// 6 tokens by 2 vectors is 12 accumulators, which leaves AVX2 two registers for weights, one to broadcast
// and one for a mask.
inline constexpr int tile_tokens = 6;

// Maps the tokens of a GEMM task to rows of the input and the output. In a MoE, an expert's "tokens" are the
// choices that were routed to that expert.
struct TokenRows {
  int first = 0;
  int count = 0;
  const std::int32_t* rows = nullptr;  // Null: token i is row `first + i`.
  int outputs_per_input = 1;

  int output(int token) const { return rows != nullptr ? rows[first + token] : first + token; }
  int input(int token) const { return output(token) / outputs_per_input; }
};

// A block of activations, quantized to 16 bits for a GEMM with int8 weights. That GEMM's input has a row of
// these blocks for each token.
struct InputBlock {
  std::array<std::int16_t, scale_columns> values;
  float scale;
};

// A span is the keys that attention takes at a time. A span's keys and values stay in the L1 cache while
// every query of a pass reads them.
inline constexpr int span_keys = 2 * strip_rows;

// The partial attention results of each span of one token's context, for the query heads of one KV head.
struct SpanResults {
  float* data = nullptr;
  int heads = 0;
  int head_width = 0;

  // The weighted sum of the values, then the highest score and the sum of the weights, in whole cache lines.
  std::size_t floats_each() const { return head_width + panel_rows; }
  float* of(int span, int head) const { return data + floats_each() * (span * heads + head); }
};

// Enough heads to pay for dequantizing each cached row, and few enough that two threads share a token with 64
// heads.
inline constexpr int mla_task_heads = 32;

struct SimdKernels {
  const char* name;
  void (*add_norm)(const AddNorm& op, int token);
  void (*round_inputs)(const float* input, int columns, InputBlock* blocks);
  void (*gemm)(const Gemm& op, int strip, const TokenRows& tokens);
  void (*rope_and_store)(const RopeAndStore& op, int token);
  void (*gqa)(const Gqa& op, const QueryBlock& block, int kv_head);
  // gqa() in two steps and with the same bits, for a block of one token, so that threads can share a long
  // context.
  void (*attend_to_spans)(const Gqa& op, const QueryBlock& block, int kv_head, int first_span, int spans,
                          const SpanResults& results);
  void (*merge_spans)(const Gqa& op, const QueryBlock& block, int kv_head, const SpanResults& results);
  void (*mla)(const Mla& op, int token, int first_head);
  // The indexer's scores of one page's `index_page_keys` keys. Returns the highest score, which is
  // meaningless if the page is partly filled.
  float (*score_keys)(const IndexerTopK& op, int token, int page, float* scores);

  // Clamps to `logit_limit` in place, and returns the highest.
  float (*clamp_logits)(std::span<float> logits);
  // weights = exp((logits - highest) * scale). Returns their sum. The size is padded.
  float (*exponentiate)(std::span<const float> logits, float highest, float scale, float* weights);
};

// The kernel sets that this CPU can run, best first.
std::vector<const SimdKernels*> supported_kernels();

}  // namespace baton::kernels::cpu
