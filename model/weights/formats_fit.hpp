// Settles from a checkpoint's tensors what its quantization config leaves open.
#pragma once

#include "model/spec/spec.hpp"
#include "model/weights/checkpoint.hpp"

namespace baton::model {

// A config's list of exceptions is often incomplete, so a module that has an ordinary weight and no scales is
// unquantized, whatever the config says. The tensors also tell the type of the scales, and whether experts
// are stacked. Throws std::runtime_error for a checkpoint whose columns are reordered or rescaled.
WeightFormats fit_formats(const Spec& spec, const Checkpoint& checkpoint);

}  // namespace baton::model
