// The vectorised kernels, compiled once for each instruction set. Each call is one thread's task.
#pragma once

#include <span>
#include <vector>

#include "kernels/cpu/tile_gemm.hpp"
#include "kernels/ops/activation.hpp"
#include "kernels/ops/delta_net.hpp"
#include "kernels/ops/gqa.hpp"
#include "kernels/ops/mla.hpp"
#include "kernels/ops/moe.hpp"

namespace baton::kernels::cpu {

// The most tokens of a GEMM task. Enough to pay for fetching a strip's weights, and few enough that threads
// finish close together. Every loop's tile size divides it.
inline constexpr int gemm_task_tokens = 9 * max_tile_tokens;

// The tokens of a task that works row by row: a few microseconds of work. In a prompt that is one page of
// tokens, so that threads seldom store into the same lines of KV. A batch of decode tokens waits for other
// cores' caches more than it computes, so threads share it in smaller tasks.
constexpr int row_task_tokens(int tokens) {
  return tokens > page_tokens ? page_tokens : 8;
}

// A GEMM of up to this many tokens is bound by memory. It takes its weights one panel at a time, if their
// type has enough bytes for each multiply-add to keep memory busy with that one chain of sums.
inline constexpr int streaming_tokens = 4;

constexpr bool streams_by_panel(Dtype dtype, int tokens) {
  return tokens <= streaming_tokens && (dtype == Dtype::bf16 || is_integer(dtype));
}

// Maps the tokens of a GEMM task to rows of the input and the output. In a MoE, an expert's "tokens" are the
// choices that were routed to that expert.
struct TokenRows {
  int first = 0;
  int count = 0;
  const std::int32_t* rows = nullptr;  // Null: token i is row `first + i`.
  int outputs_per_input = 1;

  int output(int token) const { return rows != nullptr ? rows[first + token] : first + token; }
  int input(int token) const {
    return outputs_per_input == 1 ? output(token) : output(token) / outputs_per_input;
  }
};

// The form in which SwiGLU writes its output: that in which the next GEMM takes it, for its type of weights.
struct OutputForm {
  Operand operand = Operand::f32;
  Dtype weights = Dtype::f32;
};

// One strip of a GEMM's weights, or fewer panels, for a run of tokens.
struct GemmTask {
  const Gemm& op;  // The input's rows are in the form that the arithmetic takes for these weights.
  int first_row;
  Matrix strip;
  TokenRows tokens;
  OutputForm output_form;
  Matrix upcoming;  // The strip that this thread will probably get next, if any. It is only prefetched.

  const void* input_row(int token) const { return op.input.row(tokens.input(token)); }
};

// A span is the keys that attention takes at a time. A span's keys and values stay in the L1 cache while
// every query of a pass reads them.
inline constexpr int span_keys = 2 * strip_rows;

// The spans that a block of queries can see.
struct SpanRange {
  int first = 0;
  int count = 0;

  static constexpr SpanRange of(const Gqa& op, const QueryBlock& block) {
    const int first = op.cache.window.first_visible(block.first_position) / span_keys;
    return {first, divide_up(block.first_position + block.tokens, span_keys) - first};
  }
};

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
  Arithmetic f32;  // Rounds no activation.

  void (*add_norm)(const AddNorm& op, int token);
  void (*make_operand)(Operand operand, Dtype weights, const float* input, int columns, void* target);
  void (*gemm)(const Arithmetic&, const GemmTask& task);
  void (*rope_and_store)(const RopeAndStore& op, int token);
  void (*gqa)(const Arithmetic&, const Gqa& op, const QueryBlock& block, int kv_head);
  // gqa() in two steps and with the same bits, for a block of one token, so that threads can share a long
  // context. Spans are counted from the first that the token sees.
  void (*attend_to_spans)(const Arithmetic&, const Gqa& op, const QueryBlock& block, int kv_head,
                          int first_span, int spans, const SpanResults& results);
  void (*merge_spans)(const Gqa& op, const QueryBlock& block, int kv_head, const SpanResults& results);
  void (*mla)(const Arithmetic&, const Mla& op, int token, int first_head);
  // The indexer's scores of one page's `index_page_keys` keys. Returns the highest score, which is
  // meaningless if the page is partly filled.
  float (*score_keys)(const Arithmetic&, const IndexerTopK& op, int token, int page, float* scores);
  // For the sequence that starts with this token of the step.
  void (*short_conv)(const ShortConv& op, int first_token, int part, int key_head);
  void (*delta_rule)(const DeltaRule& op, int first_token, int value_head);
  void (*activate)(const Activate& op, int token);
  // Adds up the token's rows of `op.results` into `op.output`.
  void (*add_expert_results)(const Moe& op, int token);

  bool (*any_overflowed)(std::span<const float> values);
  // The index of the first logit that equals the highest. The size is padded.
  int (*find_logit)(std::span<const float> logits, float highest);
  // Clamps to `logit_limit` in place, and returns the highest.
  float (*clamp_logits)(std::span<float> logits);
  // weights = exp((logits - highest) * scale). Returns their sum. The size is padded.
  float (*exponentiate)(std::span<const float> logits, float highest, float scale, float* weights);
};

// A kind of CPU, with the fastest arithmetic that it has.
struct InstructionSet {
  const char* title;
  bool is_supported;  // By this CPU and its operating system.
  const SimdKernels* kernels;
  Arithmetic fastest;
};

// All that this build has. The first that is supported is the fastest on this CPU.
const std::vector<InstructionSet>& instruction_sets();

}  // namespace baton::kernels::cpu
