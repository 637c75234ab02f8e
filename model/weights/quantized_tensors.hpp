// The names, shapes and types of the tensors that hold a quantized matrix, by each library's conventions.
#pragma once

#include "model/weights/weight_layout.hpp"

namespace baton::model {

// Turns a source of an unquantized matrix into the source of the same matrix in this format.
void use_format(MatrixSource& source, const WeightFormat& format);

// Whether the checkpoint's tensor belongs to a quantized module, and baton has no need of it: it describes
// the activations or the KV cache, or it repeats what config.json says.
bool is_unneeded_by_quantization(std::string_view tensor);

}  // namespace baton::model
