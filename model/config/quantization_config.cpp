#include "model/config/quantization_config.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "model/config/format_rules.hpp"
#include "model/config/module_lists.hpp"
#include "model/spec/json_file.hpp"
#include "model/spec/small_files.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::model {
namespace {

using nlohmann::json;

static_assert(WeightFormats::most_layers >= max_layers);

constexpr const char* config_key = "quantization_config";

FormatRule read_fp8(const Section& config, const Section& section, const Spec& spec) {
  section.word("fmt", {"e4m3"});
  section.word("activation_scheme", {"dynamic"});
  const json* tile = section.find("weight_block_size");
  if (tile == nullptr || *tile != json::array({fp8_tile, fp8_tile}))
    section.refuse("weight_block_size", "only [128, 128] is supported");
  const bool is_v4 = spec.has(Mixer::compressed);
  const WeightFormat fp8{Codes::e4m3, is_v4 ? Convention::deepseek_v4 : Convention::fp8, fp8_tile, fp8_tile};
  const bool has_fp4_experts =
      (section.find("expert_dtype") != nullptr ? section : config).word("expert_dtype", {"fp8", "fp4"}) ==
      "fp4";
  const WeightFormat of_experts =
      has_fp4_experts ? WeightFormat{Codes::mxfp4, Convention::deepseek_v4, 1, kernels::scale_columns} : fp8;
  const char* key =
      section.find("modules_to_not_convert") != nullptr ? "modules_to_not_convert" : "ignored_layers";
  return [=, exclusions = Exclusions(section, key)](const Module& module) {
    if (module.is_embedding || exclusions.covers(module.name)) return WeightFormat{};
    return module.use == Use::expert ? of_experts : fp8;
  };
}

FormatRule read_gpt_oss_mxfp4(const Section& section) {
  return [exclusions = Exclusions(section, "modules_to_not_convert")](const Module& module) {
    if (module.use != Use::expert || exclusions.covers(module.name)) return WeightFormat{};
    return WeightFormat{Codes::mxfp4, Convention::gpt_oss, 1, kernels::scale_columns};
  };
}

FormatRule read_rule(const Section& config, const Spec& spec) {
  const Section section = config.section(config_key);
  const std::string method = section.text("quant_method", "");
  const bool is_gpt_oss = config.text("model_type", "") == "gpt_oss";
  if (is_gpt_oss && method == "mxfp4") return read_gpt_oss_mxfp4(section);
  if (is_gpt_oss) section.refuse("quant_method", "only mxfp4 is supported for gpt-oss");
  if (method == "fp8") return read_fp8(config, section, spec);
  if (method == "compressed-tensors")
    return read_compressed_tensors(section, spec.weight_dtype == kernels::Dtype::bf16);
  if (method.starts_with("modelopt") || (method.empty() && section.find("quant_algo") != nullptr))
    return read_modelopt(section);
  section.refuse("quant_method",
                 "only fp8, modelopt and compressed-tensors are supported, and mxfp4 for gpt-oss");
}

// Older versions of ModelOpt leave config.json as it was, or describe the checkpoint there only in part.
bool has_modelopt_file(const Section& config, const std::filesystem::path& file) {
  if (!has_small_file(file)) return false;
  if (config.find(config_key) == nullptr) return true;
  return config.section(config_key).text("quant_method", "modelopt").starts_with("modelopt");
}

// Configs often leave the modules that are seldom quantized out of their exceptions.
bool is_doubtful(const Module& module, const WeightFormat& format, const Spec& spec) {
  if (module.use == Use::vocabulary)
    return spec.tied_embeddings || format.convention <= Convention::deepseek_v4;
  return module.use == Use::unquantized;
}

// `origin` names the key that the rule was read from.
WeightFormats apply(const FormatRule& rule, const Spec& spec, const std::string& origin) {
  const auto refuse = [&](const std::string& why) {
    throw std::runtime_error(fmt::format("{}: {}", origin, why));
  };
  WeightFormats formats;
  // By the offset of a packed matrix, the first module in it. Gate and up share one, as do a layer's experts.
  std::map<std::size_t, std::pair<std::string, WeightFormat>> firsts;
  for (const MatrixSource& source : untied_layout(spec).matrix_sources) {
    if (source.module.empty()) continue;
    const Module module{source.module, source.use,
                        source.use == Use::vocabulary && source.module != head_module(spec)};
    const WeightFormat format = rule(module);
    const auto& [first, first_format] =
        firsts.try_emplace(source.slot.offset, module.name, format).first->second;
    if (format != first_format)
      refuse(
          fmt::format("{} and {} are multiplied together, so they must have one format", first, module.name));
    if (!format.is_quantized()) continue;
    if (module.is_embedding) refuse(fmt::format("a quantized {} is not supported", module.name));
    if (source.has_transposed_stack && format.convention != Convention::gpt_oss)
      refuse("only mxfp4 is supported for gpt-oss's experts");
    if (!formats.add(module.name, module.use, format, is_doubtful(module, format, spec)))
      refuse("it gives the modules too many different formats");
    if (module.use == Use::expert) formats.set_separate_experts(module.name);
  }
  return formats;
}

}  // namespace

WeightFormats read_weight_formats(const Section& config, const std::filesystem::path& folder,
                                  const Spec& spec) {
  const std::filesystem::path file = folder / "hf_quant_config.json";
  if (has_modelopt_file(config, file)) {
    const json object = read_json_object(file);
    const Section top(object, file.string() + ": ");
    if (top.find("quantization") == nullptr) return apply(read_modelopt(top), spec, file.string());
    return apply(read_modelopt(top.section("quantization")), spec, top.path_of("quantization"));
  }
  if (config.find(config_key) == nullptr) return {};
  return apply(read_rule(config, spec), spec, config.path_of(config_key));
}

}  // namespace baton::model
