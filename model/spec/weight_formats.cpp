#include "model/spec/weight_formats.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <string>

namespace baton::model {
namespace {

using kernels::Dtype;

// A name without the parts that are numbers. The first of those is its layer. A draft head that
// numbers its layers from 0 gets the last numbers, which the model's layers leave free.
struct NumberedName {
  explicit NumberedName(std::string_view name) {
    const bool is_of_draft_head = name.starts_with("mtp.");
    std::optional<unsigned> first_number;
    std::string words;
    while (!name.empty()) {
      const std::string_view part = name.substr(0, name.find('.'));
      name.remove_prefix(std::min(part.size() + 1, name.size()));
      unsigned number = 0;
      if (std::from_chars(part.data(), part.data() + part.size(), number).ptr == part.data() + part.size()) {
        first_number = first_number.value_or(number);
      } else if (part == "language_model") {
        continue;  // Only the checkpoint tells whether its names have this part.
      } else {
        words += part;
      }
      words += '.';
    }
    hash = std::hash<std::string>()(words);
    layer = first_number.value_or(0);
    if (is_of_draft_head) layer = WeightFormats::most_layers - 1 - layer;
  }

  std::size_t hash = 0;
  std::size_t layer = 0;
};

}  // namespace

kernels::MatrixType WeightFormat::matrix_type() const {
  if (codes == Codes::mxfp4) return Dtype::mxfp4;
  if (codes == Codes::nvfp4) return Dtype::nvfp4;
  if (codes == Codes::e4m3 && block_rows % kernels::panel_rows == 0) return Dtype::scaled_fp8;
  const Dtype integers = codes == Codes::int8 ? Dtype::rowwise_int8 : Dtype::rowwise_int4;
  // A group of 96 columns, for example, is stored as three of 32.
  const int log2_columns = block_columns == 0 ? kernels::ScaleGroups::log2_of_whole_row
                                              : std::countr_zero(static_cast<unsigned>(block_columns));
  return {codes == Codes::e4m3 ? Dtype::rowwise_fp8 : integers,
          {static_cast<std::uint8_t>(log2_columns), !has_bf16_scales, has_zero_points}};
}

bool WeightFormats::add(std::string_view module, Use use, const WeightFormat& format, bool is_doubtful) {
  if (!format.is_quantized()) return true;
  const NumberedName name(module);
  const auto entry = std::find_if(entries_.begin(), entries_.begin() + count_, [&](const Entry& each) {
    return each.name_hash == name.hash && each.format == format && each.is_doubtful == is_doubtful;
  });
  if (entry == entries_.end()) return false;
  if (entry == entries_.begin() + count_)
    entries_[count_++] = {name.hash, format, use == Use::expert, is_doubtful};
  entry->layers.set(name.layer);
  return true;
}

WeightFormat WeightFormats::of(std::string_view module) const {
  const Entry* entry = find(module);
  return entry != nullptr && !entry->is_doubtful ? entry->format : WeightFormat{};
}

WeightFormat WeightFormats::claimed_for(std::string_view module) const {
  const Entry* entry = find(module);
  return entry != nullptr ? entry->format : WeightFormat{};
}

std::vector<Dtype> WeightFormats::dtypes(bool of_experts) const {
  std::vector<Dtype> all;
  for (const Entry& entry : std::span(entries_).first(count_)) {
    const Dtype dtype = entry.format.matrix_type().dtype;
    if (!entry.is_doubtful && entry.is_expert == of_experts && std::ranges::count(all, dtype) == 0)
      all.push_back(dtype);
  }
  return all;
}

bool WeightFormats::has_separate_experts(std::string_view name) const {
  return separate_experts_.test(NumberedName(name).layer);
}

void WeightFormats::set_separate_experts(std::string_view name) {
  separate_experts_.set(NumberedName(name).layer);
}

const WeightFormats::Entry* WeightFormats::find(std::string_view module) const {
  if (count_ == 0) return nullptr;
  const NumberedName name(module);
  for (const Entry& entry : std::span(entries_).first(count_)) {
    if (entry.name_hash == name.hash && entry.layers.test(name.layer)) return &entry;
  }
  return nullptr;
}

}  // namespace baton::model
