#include "model/weights/quantized_tensors.hpp"

#include <algorithm>
#include <array>

namespace baton::model {
namespace {

using kernels::divide_up;

class QuantizedTensors {
 public:
  QuantizedTensors(const MatrixSource& plain, const WeightFormat& format)
      : format_(format),
        stack_(plain.stack),
        plain_name_(plain.values.name),
        prefix_(stack_ ? plain_name_ + "_" : plain.module + "."),
        rows_(stack_ ? stack_->rows : plain.rows.size),
        columns_(plain.columns.size),
        scale_rows_(format.block_rows == 0 ? 1 : divide_up(rows_, format.block_rows)),
        scale_columns_(format.block_columns == 0 ? 1 : divide_up(columns_, format.block_columns)) {}

  WantedTensor values() const {
    if (format_.convention == Convention::gpt_oss)
      return tensor(prefix_ + "blocks", {rows_, scale_columns_, kernels::scale_columns / 2}, {Stored::u8});
    if (format_.packs_words)
      return tensor(prefix_ + "weight_packed", {rows_, divide_up(columns_, word_codes())}, {Stored::i32});
    if (format_.codes == Codes::e4m3) return tensor(plain_name_, {rows_, columns_}, {Stored::e4m3});
    if (format_.codes == Codes::int8) return tensor(plain_name_, {rows_, columns_}, {Stored::i8});
    const bool is_renamed = format_.convention == Convention::compressed_tensors;
    return tensor(is_renamed ? prefix_ + "weight_packed" : plain_name_, {rows_, columns_ / 2},
                  {format_.convention == Convention::deepseek_v4 ? Stored::i8 : Stored::u8});
  }

  WantedTensor scales() const {
    return small_tensor(scale_name(), scale_rows_, scale_columns_, scale_types());
  }

  std::optional<WantedTensor> zero_points() const {
    if (!format_.has_zero_points) return std::nullopt;
    const bool are_packed = format_.packs_words && format_.block_rows == 1;
    return small_tensor("weight_zero_point", are_packed ? divide_up(rows_, word_codes()) : scale_rows_,
                        scale_columns_, {are_packed ? Stored::i32 : Stored::i8});
  }

  std::optional<WantedTensor> global_scale() const {
    if (format_.codes != Codes::nvfp4) return std::nullopt;
    return small_tensor(format_.convention == Convention::modelopt ? "weight_scale_2" : "weight_global_scale",
                        1, 1, {Stored::f32, Stored::bf16, Stored::f16});
  }

 private:
  int word_codes() const { return format_.codes == Codes::int4 ? 8 : 4; }

  const char* scale_name() const {
    if (format_.convention == Convention::fp8) return stack_ ? "scale_inv" : "weight_scale_inv";
    if (format_.convention == Convention::deepseek_v4) return "scale";
    return format_.convention == Convention::gpt_oss ? "scales" : "weight_scale";
  }

  std::vector<Stored> scale_types() const {
    const bool is_v4 = format_.convention == Convention::deepseek_v4;
    if (format_.codes == Codes::nvfp4) return {Stored::e4m3};
    if (format_.codes == Codes::mxfp4)
      return is_v4 ? std::vector{Stored::e8m0} : std::vector{Stored::u8, Stored::e8m0};
    if (is_v4) return {Stored::e8m0, Stored::f32};
    if (format_.convention == Convention::fp8) return {Stored::f32, Stored::bf16, Stored::e8m0};
    if (format_.has_bf16_scales) return {Stored::bf16};
    return {Stored::f32, Stored::f16, Stored::bf16};
  }

  WantedTensor tensor(std::string name, std::initializer_list<int> sizes, std::vector<Stored> types) const {
    std::vector<std::uint64_t> shape(sizes.begin(), sizes.end());
    if (stack_) shape.insert(shape.begin(), stack_->matrices);
    return {std::move(name), std::move(shape), std::move(types)};
  }

  // One scale may be saved as [] or [1], and one for each row as [rows] or [rows, 1].
  WantedTensor small_tensor(const char* suffix, int rows, int columns, std::vector<Stored> types) const {
    WantedTensor wanted = tensor(prefix_ + suffix, {rows, columns}, std::move(types));
    wanted.ignores_unit_axes = true;
    return wanted;
  }

  const WeightFormat& format_;
  std::optional<StackRows> stack_;
  std::string plain_name_;
  std::string prefix_;
  int rows_;
  int columns_;
  int scale_rows_;
  int scale_columns_;
};

}  // namespace

void use_format(MatrixSource& source, const WeightFormat& format) {
  const QuantizedTensors tensors(source, format);
  source.format = format;
  source.values = tensors.values();
  source.scales = tensors.scales();
  source.zero_points = tensors.zero_points();
  source.global_scale = tensors.global_scale();
  source.follows_spec = false;
  source.has_transposed_stack = false;
}

bool is_unneeded_by_quantization(std::string_view tensor) {
  constexpr std::array endings{"input_scale",  "input_global_scale", "input_zero_point",
                               "output_scale", ".k_scale",           ".v_scale",
                               ".q_scale",     ".kv_scale",          ".weight_shape"};
  return std::ranges::any_of(endings, [&](const char* ending) { return tensor.ends_with(ending); });
}

}  // namespace baton::model
