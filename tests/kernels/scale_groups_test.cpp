// Each way of storing scales, on every device.
#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

using check::RandomMatrix;

constexpr std::uint8_t whole_row = ScaleGroups::log2_of_whole_row;

constexpr std::array scaled_types{MatrixType{Dtype::nvfp4},
                                  MatrixType{Dtype::rowwise_fp8, {whole_row}},
                                  MatrixType{Dtype::rowwise_fp8, {6, true}},
                                  MatrixType{Dtype::rowwise_int8, {whole_row, true, true}},
                                  MatrixType{Dtype::rowwise_int8, {7, false, true}},
                                  MatrixType{Dtype::rowwise_int4, {5}},
                                  MatrixType{Dtype::rowwise_int4, {7, true}},
                                  MatrixType{Dtype::rowwise_int4, {6, false, true}}};

// Token i picks column i, so each output is one weight. They are returned column by column.
std::vector<float> multiplied_weights(Device& device, const Matrix& weights, Dtype operands, int batch) {
  Table identity(weights.columns, weights.columns, 0);
  for (int token = 0; token < identity.rows; ++token) identity.view().row(token)[token] = 1;
  DeviceArrays arrays(device);
  const Matrix placed = device.place_for(weights, operands);
  const Activations input = arrays.copy_of(identity, operands);
  const Activations output = arrays.blank_table(identity.rows, weights.rows);
  for (int first = 0; first < identity.rows; first += batch) {
    const Gemm op{
        .input = input.range(first, batch), .weights = placed, .output = output.range(first, batch)};
    device.gemm({&op, 1});
  }
  return arrays.read(output);
}

// The columns are a range of a wider matrix, which may start and end inside a group.
void check_weights(Device& device, Dtype operands,
                   const std::function<bool(MatrixType, float, float)>& is_right) {
  constexpr int columns = 160;
  for (const MatrixType& type : scaled_types) {
    INFO(std::string(check::name_of(type.dtype)), " in groups of 2^", int{type.groups.log2_columns});
    const RandomMatrix whole(random_engine(), type, 32, 256);
    for (const auto& [first, batch] : {std::pair{96, is_gpu(device) ? 8 : 1}, {64, 32}, {0, columns}}) {
      const Matrix share = whole.matrix.column_range(first, columns);
      const std::vector<float> weights = multiplied_weights(device, share, operands, batch);
      int wrong = 0;
      for (int index = 0; index < std::ssize(weights); ++index)
        wrong +=
            !is_right(type, weights[index], whole.matrix.at(index % share.rows, first + index / share.rows));
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("a CPU multiplies by each quantized weight exactly in f32, and by the nearest bf16 in bf16") {
  for_each_device([](Device& device) {
    if (!is_gpu(device))
      check_weights(device, Dtype::f32,
                    [](MatrixType, float weight, float exact) { return weight == exact; });
  });
  for_each_bf16_device([](Device& device) {
    check_weights(device, Dtype::f32, [](MatrixType, float weight, float exact) {
      return weight == rounded(Dtype::bf16, exact);
    });
  });
}

// A GPU keeps 16 bits of an f32 scale, and applies NVFP4's global scale to the sums.
TEST_CASE("a GPU multiplies by each quantized weight, rounded no further than to bf16") {
  for_each_device([](Device& device) {
    if (!is_gpu(device)) return;
    const auto is_within = [](float weight, float exact, double step) {
      return std::abs(weight - exact) <= step * std::abs(exact);
    };
    check_weights(device, Dtype::f32,
                  [&](MatrixType, float weight, float exact) { return is_within(weight, exact, 0x1p-16); });
    check_weights(device, Dtype::bf16, [&](MatrixType type, float weight, float exact) {
      if (type.dtype == Dtype::nvfp4) return is_within(weight, exact, 0x1p-22);
      if (type.groups.has_f32_scales) return is_within(weight, exact, 0x1p-8 + 0x1p-15);
      return weight == rounded(Dtype::bf16, exact);
    });
  });
}

}  // namespace
}  // namespace baton::kernels::testing
