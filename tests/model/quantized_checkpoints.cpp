#include "tests/model/quantized_checkpoints.hpp"

#include <array>
#include <cmath>
#include <random>

namespace baton::model::testing {
namespace {

using kernels::Dtype;

constexpr std::array e2m1_magnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};

TestTensor raw(const char* type, std::vector<std::size_t> shape, std::string bytes) {
  return {.shape = std::move(shape), .raw_type = type, .raw_bytes = std::move(bytes)};
}

// The first code goes into the lowest bits.
std::string packed(const std::vector<int>& codes, int bits) {
  std::string bytes(codes.size() * bits / 8, '\0');
  for (std::size_t index = 0; index < codes.size(); ++index) {
    char& byte = bytes[index * bits / 8];
    byte = static_cast<char>(byte | (codes[index] & ((1 << bits) - 1)) << index * bits % 8);
  }
  return bytes;
}

class Quantizer {
 public:
  Quantizer(const std::string& module, const Scheme& scheme, const TestTensor& weight, Tensors& quantized)
      : prefix_(module + "."),
        scheme_(scheme),
        quantized_(quantized),
        random_(std::hash<std::string>()(module)),
        rows_(weight.shape[0]),
        columns_(weight.shape[1]),
        block_rows_(scheme.block_rows == 0 ? rows_ : scheme.block_rows),
        block_columns_(scheme.block_columns == 0 ? columns_ : scheme.block_columns),
        scale_shape_{(rows_ + block_rows_ - 1) / block_rows_,
                     (columns_ + block_columns_ - 1) / block_columns_},
        bits_(scheme.codes == Scheme::fp8 || scheme.codes == Scheme::int8 ? 8 : 4),
        offset_(scheme.is_packed && is_integer() ? 1 << (bits_ - 1) : 0) {}

  std::vector<float> run() {
    const std::vector<float> scales = add_scales();
    const std::vector<int> zero_points = add_zero_points();
    std::vector<int> codes(rows_ * columns_);
    std::vector<float> weights(codes.size());
    for (std::size_t index = 0; index < codes.size(); ++index) {
      const std::size_t block =
          index / columns_ / block_rows_ * scale_shape_[1] + index % columns_ / block_columns_;
      codes[index] = random_code();
      weights[index] = (value_of(codes[index]) - static_cast<float>(zero_points[block])) * scales[block];
    }
    const std::size_t row_bytes = columns_ * bits_ / 8;
    const char* byte_type = scheme_.codes == Scheme::fp8 ? "F8_E4M3" : bits_ == 8 ? "I8" : "U8";
    quantized_[prefix_ + (scheme_.is_packed ? "weight_packed" : "weight")] =
        offset_ > 0 ? raw("I32", {rows_, row_bytes / 4}, packed(codes, bits_))
                    : raw(byte_type, {rows_, row_bytes}, packed(codes, bits_));
    quantized_[prefix_ + "input_scale"] = {{}, {1}};
    return weights;
  }

 private:
  bool is_integer() const { return scheme_.codes == Scheme::int8 || scheme_.codes == Scheme::int4; }

  int random_code() {
    const auto code = static_cast<int>(random_() % (1U << bits_));
    return scheme_.codes == Scheme::fp8 && code % 128 == 127 ? 0 : code;
  }

  float value_of(int code) const {
    if (scheme_.codes == Scheme::fp8) return kernels::widen_fp8(code);
    if (!is_integer()) return code < 8 ? e2m1_magnitudes.at(code) : -e2m1_magnitudes.at(code - 8);
    return static_cast<float>(offset_ > 0 ? code - offset_ : code - code / 128 * 256);
  }

  // A scale that brings codes of this size to weights that keep the activations near 1.
  float random_scale(float codes) {
    return std::uniform_real_distribution(1.0F, 3.0F)(random_) / codes /
           std::sqrt(static_cast<float>(columns_));
  }

  std::vector<float> add_scales() {
    std::vector<float> scales(scale_shape_[0] * scale_shape_[1]);
    if (bits_ == 4 && !is_integer()) return add_byte_scales(std::move(scales));
    for (float& scale : scales) {
      std::array<std::byte, sizeof(float)> stored{};
      kernels::store_element(scheme_.scale_dtype, random_scale(bits_ == 8 ? 200 : 10), stored.data());
      scale = kernels::load_element(scheme_.scale_dtype, stored.data());
    }
    quantized_[prefix_ + scheme_.scale_name] = {
        scales.size() == 1 && scheme_.block_rows == 0 ? std::vector<std::size_t>{} : scale_shape_, scales,
        scheme_.scale_dtype};
    return scales;
  }

  std::vector<float> add_byte_scales(std::vector<float> scales) {
    const bool is_mxfp4 = scheme_.codes == Scheme::mxfp4;
    const float global = scheme_.is_packed ? 1 / random_scale(600) : random_scale(600);
    std::vector<int> codes;
    for (float& scale : scales) {
      const int code = codes.emplace_back(is_mxfp4 ? 120 + random_() % 3 : random_() % 127);
      const float local = is_mxfp4 ? std::ldexp(1.0F, code - 127) : kernels::widen_fp8(code);
      scale = is_mxfp4 ? local : scheme_.is_packed ? local / global : local * global;
    }
    quantized_[prefix_ + "weight_scale"] = raw(is_mxfp4 ? "U8" : "F8_E4M3", scale_shape_, packed(codes, 8));
    if (is_mxfp4) return scales;
    quantized_[prefix_ + (scheme_.is_packed ? "weight_global_scale" : "weight_scale_2")] = {
        std::vector<std::size_t>(scheme_.is_packed ? 1 : 0, 1), {global}};
    return scales;
  }

  std::vector<int> add_zero_points() {
    const std::size_t groups = scale_shape_[1];
    std::vector<int> zero_points(scale_shape_[0] * groups);
    if (scheme_.is_symmetric) return zero_points;
    for (int& zero_point : zero_points) zero_point = random_code() - (1 << (bits_ - 1));
    TestTensor& tensor = quantized_[prefix_ + "weight_zero_point"];
    tensor = raw("I8", scale_shape_, packed(zero_points, 8));
    if (offset_ == 0 || scheme_.block_rows != 1) return zero_points;
    const std::size_t word_rows = 32 / bits_;
    const std::size_t words = (rows_ + word_rows - 1) / word_rows;
    std::vector<int> codes(words * groups * word_rows);
    for (std::size_t index = 0; index < zero_points.size(); ++index) {
      const std::size_t row = index / groups;
      codes[(row / word_rows * groups + index % groups) * word_rows + row % word_rows] =
          zero_points[index] + offset_;
    }
    tensor = raw("I32", {words, groups}, packed(codes, bits_));
    return zero_points;
  }

  std::string prefix_;
  const Scheme& scheme_;
  Tensors& quantized_;
  std::mt19937 random_;
  std::size_t rows_;
  std::size_t columns_;
  std::size_t block_rows_;
  std::size_t block_columns_;
  std::vector<std::size_t> scale_shape_;
  int bits_;
  int offset_;  // What is added to an integer code that is packed into a word.
};

}  // namespace

Tensors quantize_checkpoint(Tensors& tensors, const SchemeOf& scheme_of) {
  Tensors quantized;
  for (auto& [name, tensor] : tensors) {
    const std::string module = name.substr(0, name.rfind('.'));
    const std::optional<Scheme> scheme = tensor.shape.size() == 2 ? scheme_of(module) : std::nullopt;
    if (scheme) {
      tensor.values = Quantizer(module, *scheme, tensor, quantized).run();
    } else {
      quantized[name] = tensor;
    }
  }
  return quantized;
}

}  // namespace baton::model::testing
