// The reference device: each operation's definition written out, with sums in double. A test that compares
// another device with it has a second source. The exceptions are HostDevice's operations, such as embed and
// process_logits, which the CPU shares. Their tests spell out the expected values.
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <vector>

#include "kernels/host_device.hpp"
#include "kernels/reference/delta_net.hpp"
#include "kernels/reference/gqa.hpp"
#include "kernels/reference/hyper_connections.hpp"
#include "kernels/reference/mla.hpp"
#include "kernels/reference/mla_cache.hpp"
#include "kernels/reference/moe.hpp"
#include "kernels/reference/rows.hpp"
#include "kernels/reference/sampling.hpp"
#include "kernels/reference/saved_state.hpp"
#include "kernels/reference/tree_sum.hpp"

namespace baton::kernels {
namespace {

float dot(std::span<const float> weights, const float* input, int first_column, int end_column) {
  double sum = 0;
  for (int column = first_column; column < end_column; ++column)
    sum += double{weights[column]} * input[column];
  return static_cast<float>(sum);
}

std::vector<float> row_of(const Matrix& matrix, int row) {
  std::vector<float> values(matrix.columns);
  matrix.read_row(row, values);
  return values;
}

float sum_of_slices(const Gemm& op, const float* input, int row) {
  const std::vector<float> weights = row_of(op.weights, row);
  if (op.slice_ends.empty()) return dot(weights, input, 0, op.weights.columns);
  std::array<float, max_slices> sums{};
  for (std::size_t slice = 0; slice < op.slice_ends.size(); ++slice)
    sums[slice] = dot(weights, input, slice == 0 ? 0 : op.slice_ends[slice - 1], op.slice_ends[slice]);
  return reference::tree_sum(std::span(sums).first(op.slice_ends.size()));
}

float linear(const Gemm& op, int token, int row) {
  const float sum = sum_of_slices(op, op.input.row(token), row);
  return op.bias != nullptr ? sum + op.bias[row] : sum;
}

float swiglu_output(const Gemm& op, int token, int column) {
  const int gate_row = column / panel_rows * 2 * panel_rows + column % panel_rows;
  const Glu& glu = op.glu;
  const double gate = std::min(linear(op, token, gate_row), glu.limit);
  const double up = std::clamp(linear(op, token, gate_row + panel_rows), -glu.limit, glu.limit);
  return static_cast<float>(gate / (1 + std::exp(-gate * (glu.slope + glu.cubic * gate * gate))) *
                            (up + glu.up_offset));
}

class ReferenceDevice final : public HostDevice {
 public:
  std::string numerics_id() const override { return "reference-2"; }

  void add_norm(const AddNorm& op) override { each_token(reference::add_norm, op, op.residual); }

  void gemm(std::span<const Gemm> ops) override {
    for (const Gemm& op : ops) {
      const int columns = op.swiglu ? op.weights.rows / 2 : op.weights.rows;
      for (int token = 0; token < op.input.rows; ++token) {
        for (int column = 0; column < columns; ++column) {
          op.output.row(token)[column] =
              op.swiglu ? swiglu_output(op, token, column) : linear(op, token, column);
        }
      }
    }
  }

  void make_rope_table(const RopeTable& op) override {
    for (int token = 0; token < op.tokens; ++token) {
      const double magnitude = op.has_angles(token) ? op.magnitude : 0;
      for (int pair = 0; pair < op.pairs; ++pair) {
        const std::complex<double> turn = magnitude * std::polar(1.0, double{op.angle(token, pair)});
        op.cosines(token)[pair] = static_cast<float>(turn.real());
        op.cosines(token)[op.pairs + pair] = static_cast<float>(turn.imag());
      }
    }
  }

  void activate(const Activate& op) override { each_token(reference::activate, op, op.input); }
  void rope_and_store(const RopeAndStore& op) override {
    each_token(reference::rope_and_store, op, op.queries);
  }
  void gqa(const Gqa& op) override { reference::gqa(op); }
  void short_conv(const ShortConv& op) override {
    const reference::SavedState saved(op.state, op.parts[0].input.rows);
    each_token(reference::short_conv, op, op.parts[0].input);
  }
  void delta_rule(const DeltaRule& op) override {
    const reference::SavedState saved(op.state, op.queries.rows);
    each_token(reference::delta_rule, op, op.queries);
  }

  void sample(const Sample& op) override {
    for (int row = 0; row < op.logits.rows; ++row) op.results[row] = reference::sample(op, row);
  }

  void moe(const Moe& op) override {
    for (int choice = 0; choice < op.input.rows * op.picks; ++choice) {
      const int expert = op.own_expert(choice);
      if (expert < 0) continue;
      Gemm up = op.gate_up_of(expert);
      up.input = op.input.range(choice / op.picks, 1);
      up.output = op.inner.range(choice, 1);
      Gemm down = op.down_of(expert);
      down.input = up.output;
      down.output = op.results.range(choice, 1);
      gemm({&up, 1});
      gemm({&down, 1});
    }
    each_token(reference::combine_experts, op, op.input);
  }

  void route(const Route& op) override { each_token(reference::route, op, op.scores); }
  void rope_heads(const RopeHeads& op) override { each_token(reference::rope_heads, op, op.heads); }
  void store_rows(const StoreRows& op) override { each_token(reference::store_rows, op, op.rows); }
  void store_keys(const StoreKeys& op) override { each_token(reference::store_keys, op, op.keys); }
  void compress(const Compress& op) override {
    const reference::SavedState saved(op);
    each_token(reference::compress, op, op.values);
  }
  void merge_hc_streams(const MergeHcStreams& op) override {
    each_token(reference::merge_hc_streams, op, op.hc_streams);
  }
  void update_hc_streams(const UpdateHcStreams& op) override {
    each_token(reference::update_hc_streams, op, op.hc_streams);
  }
  void indexer_top_k(const IndexerTopK& op) override { each_token(reference::indexer_top_k, op, op.queries); }
  void mla(const Mla& op) override { each_token(reference::mla, op, op.queries); }

 private:
  template <class Op>
  static void each_token(void (*kernel)(const Op&, int), const Op& op, Activations tokens) {
    for (int token = 0; token < tokens.rows; ++token) kernel(op, token);
  }

  void share_out(int tokens, const std::function<void(int)>& body) override {
    for (int token = 0; token < tokens; ++token) body(token);
  }
};

}  // namespace

std::unique_ptr<Device> make_reference_device() {
  return std::make_unique<ReferenceDevice>();
}

}  // namespace baton::kernels
