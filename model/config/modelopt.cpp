// NVIDIA's Model Optimizer has one algorithm for all linear modules but its exceptions, or with
// MIXED_PRECISION an algorithm for each module that it lists.
#include <nlohmann/json.hpp>

#include "model/config/format_rules.hpp"
#include "model/config/module_lists.hpp"

namespace baton::model {
namespace {

WeightFormat read_algorithm(const Section& section) {
  if (section.find("quant_algo") == nullptr)
    section.refuse("quant_algo", "expected the name of an algorithm");
  const std::string name =
      section.word("quant_algo", {"NVFP4", "W4A16_NVFP4", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO"});
  if (section.flag("pre_quant_scale")) section.refuse("pre_quant_scale", "not supported");
  const auto columns = [&](int only) { return section.whole("group_size", only, only, only); };
  if (name == "FP8") return {Codes::e4m3, Convention::modelopt};
  if (name == "FP8_PER_CHANNEL_PER_TOKEN") return {Codes::e4m3, Convention::modelopt, 1};
  if (name == "FP8_PB_WO") return {Codes::e4m3, Convention::modelopt, fp8_tile, columns(fp8_tile)};
  return {Codes::nvfp4, Convention::modelopt, 1, columns(kernels::nvfp4_columns)};
}

// A layer's experts may be listed as one module.
FormatRule read_mixed_precision(const Section& section) {
  if (section.find("quantized_layers") == nullptr)
    section.refuse("quantized_layers", "MIXED_PRECISION needs each module's algorithm");
  const Section layers = section.section("quantized_layers");
  std::map<std::string, WeightFormat> formats;
  for (const auto& [name, settings] : section.find("quantized_layers")->items()) {
    if (!settings.is_object()) section.refuse("quantized_layers", "expected an object for each module");
    formats[name] = read_algorithm(Section(settings, layers.path_of(name.c_str()) + "."));
  }
  return [formats = std::move(formats)](const Module& module) {
    for (const std::string& name : module_and_parents(module.name)) {
      if (const auto found = formats.find(name); found != formats.end()) return found->second;
    }
    return WeightFormat{};
  };
}

}  // namespace

FormatRule read_modelopt(const Section& section) {
  const std::string algorithm = section.text("quant_algo", "");
  if (algorithm == "MIXED_PRECISION") return read_mixed_precision(section);
  // Only the KV cache is quantized.
  if (algorithm.empty() && section.find("config_groups") == nullptr)
    return [](const Module&) { return WeightFormat{}; };
  const Exclusions exclusions(section,
                              section.find("exclude_modules") != nullptr ? "exclude_modules" : "ignore");
  return [exclusions, format = read_algorithm(section)](const Module& module) {
    return module.is_embedding || exclusions.covers(module.name) ? WeightFormat{} : format;
  };
}

}  // namespace baton::model
