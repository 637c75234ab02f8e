// compressed-tensors has groups, each with the modules that it targets and a scheme for their weights. A
// group's scheme for activations is not read, since baton does not quantize activations.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "model/config/format_rules.hpp"
#include "model/config/module_lists.hpp"

namespace baton::model {
namespace {

using kernels::scale_columns;
using nlohmann::json;

bool is_set(const Section& section, const char* key) {
  return section.find(key) != nullptr && !section.find(key)->empty();
}

void refuse_sparsity_and_transforms(const Section& section) {
  // Pruned weights that are stored whole are like any others.
  if (is_set(section, "sparsity_config")) section.section("sparsity_config").word("format", {"dense"});
  for (const char* key : {"transform_config", "moe_sparsity_config"}) {
    if (is_set(section, key)) section.refuse(key, "not supported");
  }
}

void refuse_unsupported_scheme(const Section& weights) {
  const json* order = weights.find("actorder");
  if (order != nullptr && *order != false && *order != "weight" && *order != "static")
    weights.refuse("actorder", "groups that weight_g_idx reorders are not supported");
  const json* dynamic = weights.find("dynamic");
  if (dynamic != nullptr && *dynamic != false) weights.refuse("dynamic", "only false is supported");
  if (is_set(weights, "sub_block_structure")) weights.refuse("sub_block_structure", "not supported");
}

Codes read_codes(const Section& weights, const std::string& format) {
  const auto require = [&](const char* type, int bits) {
    if (weights.text("type", "int") != type)
      weights.refuse("type", fmt::format("the format {} needs {}", format, type));
    weights.whole("num_bits", bits, bits, 8);
  };
  if (format == "nvfp4-pack-quantized" || format == "mxfp4-pack-quantized") {
    require("float", 4);
    return format == "nvfp4-pack-quantized" ? Codes::nvfp4 : Codes::mxfp4;
  }
  if (format == "float-quantized" ||
      (format == "naive-quantized" && weights.text("type", "int") == "float")) {
    require("float", 8);
    return Codes::e4m3;
  }
  const bool is_int4 = format == "pack-quantized" && weights.count("num_bits", 8, 8) == 4;
  if (format == "pack-quantized" && !is_int4 && weights.count("num_bits", 8, 8) != 8)
    weights.refuse("num_bits", "only 4 or 8 is supported");
  require("int", is_int4 ? 4 : 8);
  return is_int4 ? Codes::int4 : Codes::int8;
}

void read_block_structure(const Section& weights, WeightFormat& format) {
  const json* block = weights.find("block_structure");
  const auto is_size = [](const json& size) {
    return size.is_number_integer() && size >= 1 && size <= max_width;
  };
  if (block == nullptr || !block->is_array() || block->size() != 2 || !std::ranges::all_of(*block, is_size) ||
      block->back().get<int>() % scale_columns != 0) {
    weights.refuse("block_structure",
                   fmt::format("expected [rows, columns], with a multiple of {} columns", scale_columns));
  }
  format.block_rows = block->front();
  format.block_columns = block->back();
}

void read_blocks(const Section& weights, WeightFormat& format) {
  if (format.codes == Codes::nvfp4 || format.codes == Codes::mxfp4) {
    const bool is_nvfp4 = format.codes == Codes::nvfp4;
    const int columns = is_nvfp4 ? kernels::nvfp4_columns : scale_columns;
    weights.word("strategy", {is_nvfp4 ? "tensor_group" : "group"});
    format.block_rows = 1;
    format.block_columns = weights.whole("group_size", columns, columns);
    return;
  }
  const int group = weights.whole("group_size", -1, max_width, 0);
  const char* implied = group > 0 ? "group" : group < 0 ? "channel" : "tensor";
  const std::string strategy = weights.find("strategy") == nullptr
                                   ? implied
                                   : weights.word("strategy", {"tensor", "channel", "group", "block"});
  if (strategy == "block") return read_block_structure(weights, format);
  format.block_rows = strategy == "tensor" ? 0 : 1;
  if (strategy != "group") return;
  if (group <= 0 || group % scale_columns != 0)
    weights.refuse("group_size", fmt::format("only multiples of {} are supported", scale_columns));
  format.block_columns = group;
}

// A group's own `format` counts if the config's is "mixed-precision".
WeightFormat read_group(const Section& section, const Section& group, bool is_bf16) {
  if (group.find("weights") == nullptr) return {};
  const Section weights = group.section("weights");
  refuse_unsupported_scheme(weights);
  const Section& named = group.find("format") != nullptr ? group : section;
  if (named.find("format") == nullptr) named.refuse("format", "expected the name of a format");
  const std::string name =
      named.word("format", {"pack-quantized", "float-quantized", "int-quantized", "naive-quantized",
                            "nvfp4-pack-quantized", "mxfp4-pack-quantized"});
  WeightFormat format{
      .codes = read_codes(weights, name),
      .convention = Convention::compressed_tensors,
      .packs_words = name == "pack-quantized",
      .has_zero_points = !weights.flag("symmetric", true),
      .has_bf16_scales = weights.text("scale_dtype", is_bf16 ? "torch.bfloat16" : "") == "torch.bfloat16"};
  if (format.has_zero_points && format.codes != Codes::int4 && format.codes != Codes::int8)
    weights.refuse("symmetric", "only integers may have zero points");
  read_blocks(weights, format);
  return format;
}

}  // namespace

FormatRule read_compressed_tensors(const Section& section, bool is_bf16) {
  refuse_sparsity_and_transforms(section);
  Targets targets;
  std::vector<WeightFormat> formats;
  if (is_set(section, "config_groups")) {
    const Section groups = section.section("config_groups");
    for (const auto& [name, settings] : section.find("config_groups")->items()) {
      if (!settings.is_object()) section.refuse("config_groups", "expected an object for each group");
      const Section group(settings, groups.path_of(name.c_str()) + ".");
      targets.add(group, "targets", static_cast<int>(formats.size()));
      formats.push_back(read_group(section, group, is_bf16));
    }
  }
  Targets ignored;
  ignored.add(section, "ignore", 0);
  return [targets, formats, ignored](const Module& module) {
    const std::string class_name = module.is_embedding ? "Embedding" : "Linear";
    const std::optional<int> group = targets.find(module.name, class_name);
    return group && !ignored.find(module.name, class_name) ? formats[*group] : WeightFormat{};
  };
}

}  // namespace baton::model
