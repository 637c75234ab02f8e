// Reads each library's description of a quantized checkpoint into a rule that gives a module's format. These
// throw std::runtime_error, naming the key, for a description that is malformed or asks for what baton lacks.
#pragma once

#include <functional>
#include <string>

#include "model/spec/config_section.hpp"
#include "model/spec/weight_formats.hpp"

namespace baton::model {

struct Module {
  std::string name;
  Use use = Use::projection;
  bool is_embedding = false;
};

using FormatRule = std::function<WeightFormat(const Module&)>;

// `section` is config.json's `quantization_config`, or hf_quant_config.json's `quantization`.
FormatRule read_modelopt(const Section& section);

// `is_bf16` says whether the model's type is bf16. Its scales have that type unless the config names another.
FormatRule read_compressed_tensors(const Section& section, bool is_bf16);

}  // namespace baton::model
