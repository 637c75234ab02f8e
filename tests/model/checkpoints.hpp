// Checkpoints for tests: the fixtures, edited copies of them, and random models of any shape.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "model/sampling/token.hpp"
#include "model/weights/weights.hpp"

namespace baton::model::testing {

std::filesystem::path fixture(const std::string& name);

std::string read_file(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, const std::string& bytes);

struct TestTensor {
  std::vector<std::size_t> shape;
  std::vector<float> values;
  kernels::Dtype dtype = kernels::Dtype::f32;  // As it is saved.
  // In place of those two, for any other type of safetensors.
  std::string raw_type;
  std::string raw_bytes;
};
using Tensors = std::map<std::string, TestTensor>;

// bf16 tensors are widened, and those of any other type are left out.
Tensors read_f32_tensors(const std::filesystem::path& file);
void write_tensors(const std::filesystem::path& file, const Tensors& tensors);
void write_safetensors(const std::filesystem::path& file, const std::string& header, const std::string& data);

// A temporary copy of a fixture, at a path with a space and an accent.
class FixtureCopy {
 public:
  explicit FixtureCopy(const std::string& name);
  FixtureCopy(const FixtureCopy&) = delete;
  ~FixtureCopy();

  const std::filesystem::path& path() const { return path_; }
  // `patch` is a JSON merge patch: null removes a key.
  void patch_config(const std::string& patch) const;
  // Replaces the weights with random ones, of the shapes that the config now implies.
  void randomize_weights(kernels::Dtype dtype) const;

 private:
  std::filesystem::path path_;
};

Weights load_weights(const std::filesystem::path& folder, Quantization quantization = Quantization::none);
// Loading must fail with a message that holds `expected` and the folder's path.
void check_refused(const FixtureCopy& folder, const std::string& expected);

struct Golden {
  std::vector<Token> tokens;  // The prompt and its greedy continuation.
  std::vector<float> logits;  // [tokens][vocabulary]
};
Golden read_golden(const std::string& name);

std::vector<Token> random_tokens(int count, int vocab_size, unsigned seed);

}  // namespace baton::model::testing
