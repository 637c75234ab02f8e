// Experts that a checkpoint stacks are packed as the same experts are if it holds them one by one.
#include <doctest/doctest.h>

#include <numeric>
#include <random>

#include "model/weights/expert_weights.hpp"
#include "model/weights/packing.hpp"
#include "tests/model/quantized_checkpoints.hpp"

namespace baton::model::testing {
namespace {

constexpr std::size_t experts = 3;
constexpr std::size_t hidden = 64;
constexpr std::size_t width = 32;
constexpr const char* prefix = "layers.0.experts.";

std::string module_of(std::size_t expert, const char* projection) {
  return prefix + std::to_string(expert) + "." + projection;
}

TestTensor random_tensor(std::mt19937& random, std::size_t rows, std::size_t columns) {
  TestTensor tensor{{rows, columns}, std::vector<float>(rows * columns)};
  for (float& value : tensor.values) value = std::uniform_real_distribution(-1.0F, 1.0F)(random);
  return tensor;
}

Tensors separate_experts() {
  std::mt19937 random(1);
  Tensors tensors;
  for (std::size_t expert = 0; expert < experts; ++expert) {
    tensors[module_of(expert, "gate_proj.weight")] = random_tensor(random, width, hidden);
    tensors[module_of(expert, "up_proj.weight")] = random_tensor(random, width, hidden);
    tensors[module_of(expert, "down_proj.weight")] = random_tensor(random, hidden, width);
  }
  return tensors;
}

// Stacks the experts' tensors of these names. With two names, their rows follow each other, or take turns.
TestTensor stack(const Tensors& separate, const std::vector<std::string>& names, bool interleaves) {
  const TestTensor& first = separate.at(module_of(0, names[0].c_str()));
  const std::size_t rows = first.shape.empty() ? 1 : first.shape[0];
  const std::size_t columns = first.shape.empty() ? 1 : first.shape[1];
  TestTensor stacked{.shape = {experts, names.size() * rows, columns}, .raw_type = first.raw_type};
  for (std::size_t index = 0; index < experts * names.size() * rows; ++index) {
    const std::size_t place = index % (names.size() * rows);
    const std::size_t row = interleaves ? place / names.size() : place % rows;
    const TestTensor& part = separate.at(module_of(
        index / names.size() / rows, names[interleaves ? place % names.size() : place / rows].c_str()));
    if (!part.raw_type.empty()) stacked.raw_bytes += part.raw_bytes.substr(row * columns, columns);
    for (std::size_t column = 0; column < columns && part.raw_type.empty(); ++column)
      stacked.values.push_back(part.values[row * columns + column]);
  }
  return stacked;
}

Tensors stacks(const Tensors& separate, const std::map<std::string, std::string>& suffixes,
               bool interleaves) {
  Tensors stacked;
  for (const auto& [own, of_stack] : suffixes) {
    stacked[prefix + ("gate_up_proj" + of_stack)] =
        stack(separate, {"gate_proj." + own, "up_proj." + own}, interleaves);
    stacked[prefix + ("down_proj" + of_stack)] = stack(separate, {"down_proj." + own}, false);
  }
  return stacked;
}

void transpose_each(TestTensor& stacked) {
  const std::size_t rows = stacked.shape[1];
  const std::size_t columns = stacked.shape[2];
  const std::vector<float> before = stacked.values;
  for (std::size_t index = 0; index < before.size(); ++index)
    stacked.values[(index / columns / rows * columns + index % columns) * rows + index / columns % rows] =
        before[index];
  std::swap(stacked.shape[1], stacked.shape[2]);
}

// Each bias is its own index in its tensor.
void add_biases(Tensors& tensors) {
  for (const auto& [name, rows] : {std::pair{"gate_up_proj_bias", 2 * width}, {"down_proj_bias", hidden}}) {
    TestTensor& bias =
        tensors[prefix + std::string(name)] = {{experts, rows}, std::vector<float>(experts * rows)};
    std::iota(bias.values.begin(), bias.values.end(), 0.0F);
  }
}

// Experts 1 and 2, as a rank gets them.
struct Loaded {
  Loaded(const Tensors& tensors, ExpertTensors kind, const WeightFormat& format = {}) {
    Spec spec;
    for (const char* projection : {"gate_proj", "up_proj", "down_proj"})
      REQUIRE(spec.formats.add(module_of(0, projection), Use::expert, format));
    const auto load = [&](WeightLoader& loader) {
      return load_experts(loader, prefix, kind, experts, width, padded_dimension(hidden), {1, 2});
    };
    WeightLoader planner(spec, nullptr, nullptr);
    load(planner);
    const WeightLayout layout = std::move(planner).layout();

    const FixtureCopy folder("qwen2");
    write_tensors(folder.path() / "model.safetensors", tensors);
    const Checkpoint checkpoint(folder.path());
    image.resize(layout.bytes);
    for (const MatrixSource& source : layout.matrix_sources) pack_matrix(checkpoint, source, image.data());
    for (const VectorSource& source : layout.vector_sources) pack_vector(checkpoint, source, image.data());
    WeightLoader loader(spec, device.get(), image.data());
    weights = load(loader);
  }

  std::vector<float> values() const {
    std::vector<float> all;
    for (const kernels::Matrix& matrix : {weights.gate_up, weights.down}) {
      for (int index = 0; index < matrix.rows * matrix.columns; ++index)
        all.push_back(matrix.at(index / matrix.columns, index % matrix.columns));
    }
    return all;
  }

  std::unique_ptr<kernels::Device> device = kernels::make_reference_device();
  std::vector<std::byte> image;
  ExpertWeights weights;
};

TEST_CASE("stacked experts, unquantized and in NVFP4") {
  Tensors separate = separate_experts();
  CHECK(Loaded(stacks(separate, {{"weight", ""}}, false), ExpertTensors::stacked).values() ==
        Loaded(separate, ExpertTensors::separate).values());

  // In a stack, an expert's gate and up share their global scale.
  const WeightFormat nvfp4{Codes::nvfp4, Convention::modelopt, 1, 16};
  Tensors quantized = quantize_checkpoint(separate, [](const std::string&) {
    return Scheme{Scheme::nvfp4, 1, 16};
  });
  for (std::size_t expert = 0; expert < experts; ++expert)
    quantized[module_of(expert, "up_proj.weight_scale_2")] =
        quantized[module_of(expert, "gate_proj.weight_scale_2")];
  Tensors stacked = stacks(quantized, {{"weight", ""}, {"weight_scale", "_weight_scale"}}, false);
  stacked[prefix + std::string("gate_up_proj_weight_scale_2")] =
      stack(quantized, {"gate_proj.weight_scale_2"}, false);
  stacked[prefix + std::string("down_proj_weight_scale_2")] =
      stack(quantized, {"down_proj.weight_scale_2"}, false);
  CHECK(Loaded(stacked, ExpertTensors::stacked, nvfp4).values() ==
        Loaded(quantized, ExpertTensors::separate, nvfp4).values());
}

TEST_CASE("gpt-oss's experts, in MXFP4 and transposed") {
  Tensors separate = separate_experts();
  const Tensors quantized = quantize_checkpoint(separate, [](const std::string&) {
    return Scheme{Scheme::mxfp4, 1, 32};
  });
  const std::vector<float> expected = Loaded(separate, ExpertTensors::separate).values();

  Tensors transposed = stacks(separate, {{"weight", ""}}, true);
  for (auto& [name, tensor] : transposed) transpose_each(tensor);
  add_biases(transposed);
  CHECK(Loaded(transposed, ExpertTensors::interleaved).values() == expected);

  Tensors blocks = stacks(quantized, {{"weight", "_blocks"}, {"weight_scale", "_scales"}}, true);
  for (auto& [name, tensor] : blocks) {
    if (name.ends_with("_blocks")) tensor.shape = {experts, tensor.shape[1], tensor.shape[2] / 16, 16};
  }
  add_biases(blocks);
  const Loaded loaded(blocks, ExpertTensors::interleaved, {Codes::mxfp4, Convention::gpt_oss, 1, 32});
  CHECK(loaded.weights.gate_up.dtype == kernels::Dtype::mxfp4);
  CHECK(loaded.values() == expected);
  // Packed rows 0 to 15 are the gate's first, 16 to 31 the up projection's first, and so on.
  CHECK(loaded.weights.gate_up_bias[3] == 2 * width + 6);
  CHECK(loaded.weights.gate_up_bias[16 + 3] == 2 * width + 7);
  CHECK(loaded.weights.gate_up_bias[2 * width + 32 + 3] == 4 * width + 38);
  CHECK(loaded.weights.down_bias[hidden + 5] == 2 * hidden + 5);
}

}  // namespace
}  // namespace baton::model::testing
