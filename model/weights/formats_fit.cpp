#include "model/weights/formats_fit.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "model/weights/quantized_tensors.hpp"

namespace baton::model {
namespace {

// To leave one of these tensors out would give wrong weights.
void refuse_changed_columns(const Checkpoint& checkpoint) {
  for (const std::string& name : checkpoint.names()) {
    if (!name.ends_with(".weight_g_idx") && !name.ends_with("pre_quant_scale")) continue;
    throw std::runtime_error(
        fmt::format("{}: tensor {:.200} reorders or rescales a matrix's columns, which is not supported",
                    checkpoint.folder().string(), nlohmann::json(name).dump()));
  }
}

// `plain` is the module's source if it is unquantized.
WeightFormat fit_format(const WeightFormats& formats, const MatrixSource& plain,
                        const Checkpoint& checkpoint) {
  WeightFormat format = formats.claimed_for(plain.module);
  if (!format.is_quantized()) return format;
  MatrixSource quantized = plain;
  use_format(quantized, format);
  if (quantized.scales && checkpoint.has(quantized.scales->name)) {
    format.has_bf16_scales = checkpoint.type_of(quantized.scales->name) == Stored::bf16;
    return format;
  }
  const std::optional<Stored> type = checkpoint.type_of(plain.values.name);
  const bool is_plain = type == Stored::bf16 || type == Stored::f16 || type == Stored::f32;
  return is_plain ? WeightFormat{} : formats.of(plain.module);
}

}  // namespace

WeightFormats fit_formats(const Spec& spec, const Checkpoint& checkpoint) {
  refuse_changed_columns(checkpoint);
  Spec fitted = spec;
  fitted.formats = {};
  for (const MatrixSource& source : untied_layout(fitted).matrix_sources) {
    if (source.stack &&
        (checkpoint.has(source.module + ".weight") || checkpoint.has(source.module + ".weight_packed")))
      fitted.formats.set_separate_experts(source.module);
  }
  // The first module in a packed matrix decides for all. Another that differs is refused when it is read.
  std::map<std::size_t, WeightFormat> by_offset;
  for (const MatrixSource& source : untied_layout(fitted).matrix_sources) {
    if (source.module.empty()) continue;
    const auto [entry, is_first] = by_offset.try_emplace(source.slot.offset);
    if (is_first) entry->second = fit_format(spec.formats, source, checkpoint);
    if (!fitted.formats.add(source.module, source.use, entry->second))
      throw std::runtime_error(checkpoint.folder().string() +
                               ": the modules have too many different formats");
  }
  return fitted.formats;
}

}  // namespace baton::model
