// The checkpoints of the families with experts: the release's own format, and what goes wrong with it.
#include <doctest/doctest.h>

#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "model/config/read_spec.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

using kernels::Dtype;
using nlohmann::json;

constexpr double gibibyte = 1 << 30;

Spec flash() {
  return read_spec(fixture("../../config/shapes/deepseek-v4-flash"));
}

// A safetensors file, to edit.
struct File {
  explicit File(std::filesystem::path file) : path(std::move(file)), data(read_file(path)) {
    std::uint64_t length = 0;
    std::memcpy(&length, data.data(), sizeof length);
    header = json::parse(data.substr(sizeof length, length));
    header.erase("__metadata__");
    data.erase(0, sizeof length + length);
  }

  void put(const std::string& name, const char* type, const json& shape, std::span<const std::byte> bytes) {
    header[name] = {
        {"dtype", type}, {"shape", shape}, {"data_offsets", {data.size(), data.size() + bytes.size()}}};
    data.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  void save() const { write_safetensors(path, header.dump(), data); }

  std::filesystem::path path;
  std::string data;
  json header;
};

TEST_CASE("the loader wants each fixture's tensors, and no others") {
  for (const std::string name : {"qwen3_moe", "deepseek_v3", "deepseek_v4_official", "deepseek_v4_quant"}) {
    CAPTURE(name);
    const File file(fixture(name) / "model.safetensors");
    const WeightLayout layout = weight_layout(read_spec(fixture(name)));
    CHECK(layout.tensors().size() == file.header.size());
    CHECK(layout.checkpoint_bytes() == file.data.size());
  }
}

TEST_CASE("DeepSeek-V4-Flash's tensors add up to the release's, and stay packed") {
  const WeightLayout layout = weight_layout(flash());
  CHECK(std::round(10 * static_cast<double>(layout.checkpoint_bytes()) / gibibyte) == 1453);
  CHECK(layout.bytes < layout.checkpoint_bytes() + layout.checkpoint_bytes() / 1000);
  // Experts and heads are nearly all of it.
  const RunnerLimits limits{1, 1, 1};
  CHECK(runner_bytes(flash(), {3, 4}, limits).weights < layout.bytes / 4 + (std::size_t{2} << 30));
}

TEST_CASE("DeepSeek-V4-Flash's cache has the sizes of DeepSeek's") {
  const auto page = [](Dtype rows, Dtype keys) {
    return page_bytes(cache_layout(flash(), rows, keys), {2, 4});
  };
  CHECK(page(Dtype::bf16, Dtype::bf16) == 6880 * 256);
  CHECK(page(Dtype::fp8, Dtype::bf16) == 1'152'320);
  CHECK(page(Dtype::fp8, Dtype::fp8) == 985'664);
  CHECK(cache_layout(flash(), Dtype::fp8, Dtype::bf16).state_pages == 4);
}

TEST_CASE("a model with only a window runs") {
  const FixtureCopy folder("deepseek_v4_official");
  folder.patch_config(R"({"num_hidden_layers": 1})");
  const Weights weights = load_weights(folder.path());
  const CacheLayout layout = cache_layout(weights.spec(), Dtype::f32);
  const auto device = kernels::make_cpu_device(1, kernels::Precision::f32);
  KvCache cache(*device, layout, {}, layout.state_pages + 1);
  Runner runner(*device, nullptr, weights, cache, {}, {200, 1, 200});
  std::vector<std::int32_t> state(layout.state_pages);
  std::iota(state.begin(), state.end(), 1);
  const std::vector<Token> tokens = random_tokens(200, 512, 1);
  const Sampling greedy{.temperature = 0, .top_logprobs = 1};
  const auto run = [&](int first, int count) {
    return runner.run(
        std::array{Row{std::span(tokens).subspan(first, count), first, std::array{0}, &greedy, 0, state}});
  };
  const auto whole = run(0, 200);
  run(0, 199);
  CHECK(run(199, 1) == whole);
}

// Every other tile has a scale of 3, which no power of two would notice being rounded.
void quantize(File& file, const std::string& name, TestTensor& tensor) {
  const std::size_t tile_columns = (tensor.shape[1] + fp8_tile - 1) / fp8_tile;
  std::vector<float> scales((tensor.shape[0] + fp8_tile - 1) / fp8_tile * tile_columns);
  for (std::size_t tile = 0; tile < scales.size(); ++tile)
    scales[tile] = (tile % 2 == 0 ? 3.0F : 1.0F) / 1024;
  std::vector<std::uint8_t> codes;
  for (float& value : tensor.values) {
    const float scale = scales[codes.size() / tensor.shape[1] / fp8_tile * tile_columns +
                               codes.size() % tensor.shape[1] / fp8_tile];
    value = kernels::widen_fp8(codes.emplace_back(kernels::narrow_to_fp8(value / scale))) * scale;
  }
  file.put(name, "F8_E4M3", tensor.shape, std::as_bytes(std::span(codes)));
  file.put(name + "_scale_inv", "F32", {scales.size() / tile_columns, tile_columns},
           std::as_bytes(std::span(scales)));
}

TEST_CASE("an fp8 checkpoint with ragged tiles gives the bits of its values in f32") {
  for (const std::string name : {"deepseek_v3", "qwen3_moe"}) {
    CAPTURE(name);
    const FixtureCopy folder(name);
    folder.patch_config(R"({"hidden_size": 160, "head_dim": 32, "q_lora_rank": 64, "qk_nope_head_dim": 32,
                            "qk_rope_head_dim": 16, "v_head_dim": 32})");
    folder.randomize_weights(Dtype::f32);
    const auto output = [&] {
      const Weights weights = load_weights(folder.path());
      return Group(weights, {.tp = 2}).run(random_tokens(40, 512, 1), 0, page_table(0));
    };
    File file(folder.path() / "model.safetensors");
    Tensors tensors = read_f32_tensors(file.path);
    for (auto& [tensor_name, tensor] : tensors) {
      if (tensor_name.find("_proj") != std::string::npos) quantize(file, tensor_name, tensor);
    }
    write_tensors(file.path, tensors);
    const StepOutput expected = output();
    file.save();
    folder.patch_config(
        R"({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}})");
    CHECK(output() == expected);
  }
}

TEST_CASE("what a family with experts lacks is refused by name") {
  const std::vector<std::array<std::string, 3>> cases{
      {"deepseek_v4_quant", R"({"compress_ratios": null})", "compress_ratios is missing"},
      {"deepseek_v4_quant", R"({"compress_ratios": [0, 4]})", "expected a list of 3 numbers or more"},
      {"deepseek_v4_quant", R"({"compress_ratios": [0, 4, 8]})", "only 0, 4 and 128"},
      {"deepseek_v4_quant", R"({"num_key_value_heads": 2})", "num_key_value_heads is 2: only 1"},
      {"deepseek_v4_quant", R"({"o_groups": 3})", "o_groups is 3"},
      {"deepseek_v4_quant", R"({"hc_mult": 5})", "hc_mult is 5"},
      {"deepseek_v4_quant", R"({"scoring_func": "softmax"})", "scoring_func"},
      {"deepseek_v4_quant", R"({"num_experts_per_tok": 9})", "num_experts_per_tok is 9"},
      {"deepseek_v4_quant", R"({"expert_dtype": "fp8"})", "is \"I8\", but config.json implies F8_E4M3"},
      {"deepseek_v4_quant", R"({"quantization_config": null})", "is \"F8_E4M3\""},
      {"deepseek_v4_quant", R"({"quantization_config": {"weight_block_size": [64, 64]}})",
       "weight_block_size"},
      {"deepseek_v4_quant", R"({"q_lora_rank": 48})", "multiples of 32"},
      {"deepseek_v3", R"({"rope_interleave": false})", "rope_interleave"},
      {"deepseek_v3", R"({"n_group": 3})", "n_group is 3"},
      {"deepseek_v3", R"({"n_group": 8, "topk_group": 1})", "topk_group is 1"},
      {"deepseek_v3", R"({"topk_method": "greedy"})", "topk_method"},
      {"qwen3_moe", R"({"mlp_only_layers": []})", "layers.1.mlp.gate.weight is missing"}};
  for (const auto& [name, patch, expected] : cases) {
    const FixtureCopy folder(name);
    folder.patch_config(patch);
    check_refused(folder, expected);
  }
}

TEST_CASE("a table that names an expert that the model lacks is refused") {
  const FixtureCopy folder("deepseek_v4_official");
  File file(folder.path() / "model.safetensors");
  file.data.at(file.header["layers.1.ffn.gate.tid2eid"]["data_offsets"][0]) = 8;
  file.save();
  check_refused(folder,
                "tensor layers.1.ffn.gate.tid2eid holds 8, but config.json implies numbers from 0 to 7");
}

}  // namespace
}  // namespace baton::model::testing
