// Turns a test's checkpoint into a quantized one, as ModelOpt and compressed-tensors would write it. This is
// a second reading of the formats, which shares no table of names or shapes with the loader.
#pragma once

#include <functional>
#include <optional>

#include "tests/model/checkpoints.hpp"

namespace baton::model::testing {

struct Scheme {
  enum Codes : std::uint8_t { fp8, nvfp4, mxfp4, int8, int4 } codes = fp8;
  // The weights that share a scale. 0 means all the rows, or all the columns.
  std::size_t block_rows = 0;
  std::size_t block_columns = 0;
  kernels::Dtype scale_dtype = kernels::Dtype::f32;
  bool is_packed = false;  // The codes are in `weight_packed`, and NVFP4's global scale is a divisor.
  bool is_symmetric = true;
  const char* scale_name = "weight_scale";
};

using SchemeOf = std::function<std::optional<Scheme>(const std::string& module)>;

// Returns a checkpoint in which each module that has a scheme has random codes and scales. That module's
// weight in `tensors` becomes the values that they stand for.
Tensors quantize_checkpoint(Tensors& tensors, const SchemeOf& scheme_of);

}  // namespace baton::model::testing
