// The format in which a checkpoint holds each module's weight.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ops/matrix.hpp"

namespace baton::model {

// What a matrix is for. The projections and the experts are what a checkpoint usually quantizes.
enum class Use : std::uint8_t { unquantized, vocabulary, projection, value_projection, expert };

enum class Codes : std::uint8_t { none, e4m3, mxfp4, nvfp4, int8, int4 };

// Whose conventions name and shape a quantized module's tensors.
enum class Convention : std::uint8_t { fp8, deepseek_v4, gpt_oss, modelopt, compressed_tensors };

// The `fp8` method has one scale for each square of this many rows and columns.
inline constexpr int fp8_tile = 128;

struct WeightFormat {
  Codes codes = Codes::none;
  Convention convention = Convention::fp8;
  // The weights that share a scale. 0 means all the rows, or all the columns.
  int block_rows = 0;
  int block_columns = 0;
  bool packs_words = false;  // Integer codes lie in words of 32 bits, offset so that none is negative.
  bool has_zero_points = false;
  bool has_bf16_scales = false;

  bool is_quantized() const { return codes != Codes::none; }
  // What a quantized weight is packed as.
  kernels::MatrixType matrix_type() const;

  bool operator==(const WeightFormat&) const = default;
};

// Trivially copyable, as a part of Spec. So it holds each name once, without its numbers, with the layers in
// which it has a format. All the experts of a layer share their formats.
class WeightFormats {
 public:
  static constexpr int most_layers = 1 << 10;

  // A `doubtful` module counts as unquantized until the checkpoint shows otherwise. Configs often fail to
  // list a router among their exceptions, for example. Returns false if there is no room for another format.
  [[nodiscard]] bool add(std::string_view module, Use use, const WeightFormat& format,
                         bool is_doubtful = false);

  WeightFormat of(std::string_view module) const;
  // Also for a doubtful module.
  WeightFormat claimed_for(std::string_view module) const;

  bool has_any() const { return !dtypes(false).empty() || !dtypes(true).empty(); }
  // The packed types of the quantized routed experts, or of all other quantized modules.
  std::vector<kernels::Dtype> dtypes(bool of_experts) const;

  // Whether the layer that `name` belongs to holds its experts one by one, even if its family stacks them.
  bool has_separate_experts(std::string_view name) const;
  void set_separate_experts(std::string_view name);

 private:
  struct Entry {
    std::size_t name_hash = 0;
    WeightFormat format;
    bool is_expert = false;
    bool is_doubtful = false;
    std::bitset<most_layers> layers;
  };

  const Entry* find(std::string_view module) const;

  // A layer has up to 20 modules, a draft head as many again, and few checkpoints mix three formats.
  std::array<Entry, 96> entries_{};
  int count_ = 0;
  std::bitset<most_layers> separate_experts_;
};

}  // namespace baton::model
