// config.json and safetensors, as they are really saved and as they go wrong.
#include <doctest/doctest.h>
#include <sys/stat.h>

#include <array>
#include <stdexcept>

#include "model/config/read_spec.hpp"
#include "model/spec/descriptor.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

namespace fs = std::filesystem;
using kernels::Dtype;

StepOutput output_of(const fs::path& folder) {
  const Weights weights = load_weights(folder);
  return Group(weights).run(random_tokens(40, 100, 1), 0, page_table(0));
}

TEST_CASE("what is not supported or makes no sense is refused by name") {
  const std::vector<std::array<std::string, 3>> cases{
      {"llama", R"({"architectures": ["MambaForCausalLM"], "model_type": "mamba"})", "MambaForCausalLM"},
      {"llama", R"({"architectures": ["LlamaForSequenceClassification"]})", "LlamaForSequenceClassification"},
      {"llama", R"({"architectures": null, "model_type": "gpt2"})", "gpt2"},
      {"qwen3", R"({"model_type": "qwen3_moe"})", "qwen3_moe"},
      {"llama", R"({"quantization_config": {"quant_method": "awq"}})", "quantization_config"},
      {"llama", R"({"hidden_act": "gelu"})", "gelu"},
      {"llama", R"({"rope_parameters": {"rope_type": "dynamic"}})", "dynamic"},
      {"qwen2", R"({"rope_scaling": {"type": "linear", "factor": 2}})", "linear"},
      {"llama", R"({"rope_parameters": {"factor": null}})", "rope_parameters.factor is missing"},
      {"llama", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {"qwen2", R"({"layer_types": ["full_attention", "sliding_attention"]})", "sliding_attention"},
      {"qwen2", R"({"layer_types": null, "use_sliding_window": true, "max_window_layers": 1})",
       "use_sliding_window"},
      {"llama", R"({"num_key_value_heads": 3})", "num_key_value_heads is 3"},
      {"llama", R"({"head_dim": 15})", "head_dim is 15"},
      {"llama", R"({"hidden_size": null})", "hidden_size is missing"},
      {"llama", R"({"hidden_size": "64"})", "hidden_size is \"64\""},
      {"llama", R"({"num_attention_heads": 0})", "num_attention_heads is 0"},
      {"llama", R"({"num_hidden_layers": 4294967299})", "num_hidden_layers is 4294967299"},
      {"llama", R"({"tie_word_embeddings": 1})", "tie_word_embeddings is 1"},
      {"llama", R"({"tie_word_embeddings": false})", "tensor lm_head.weight is missing"},
      {"llama", R"({"mlp_bias": true})", "gate_proj.bias is missing"},
      {"llama", R"({"vocab_size": 500})", "has shape [512, 64], but config.json implies [500, 64]"}};
  for (const auto& [name, patch, expected] : cases) {
    const FixtureCopy folder(name);
    folder.patch_config(patch);
    check_refused(folder, expected);
  }
}

TEST_CASE("the keys of older versions of transformers mean the same") {
  const FixtureCopy llama("llama");
  llama.patch_config(
      R"({"rope_parameters": null, "rope_theta": 500000, "dtype": null, "torch_dtype": "bfloat16",
      "rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                       "original_max_position_embeddings": 128}})");
  CHECK(read_spec(llama.path()).weight_dtype == Dtype::bf16);
  CHECK(output_of(llama.path()) == output_of(fixture("llama")));

  const FixtureCopy qwen("qwen2");
  qwen.patch_config(
      R"({"rope_parameters": null, "rope_theta": 1e6, "layer_types": null, "sliding_window": 8})");
  CHECK(output_of(qwen.path()) == output_of(fixture("qwen2")));
}

TEST_CASE("config.json is read with a byte-order mark, and refused when damaged") {
  const FixtureCopy folder("llama");
  const fs::path config = folder.path() / "config.json";
  write_file(config, "\xEF\xBB\xBF" + read_file(config) + "\r\n");
  CHECK(read_spec(folder.path()).layers == 3);
  write_file(config, "{\"model_type\": ");
  check_refused(folder, "not valid JSON");
  write_file(config, "[]");
  check_refused(folder, "expected a JSON object");
  write_file(config, std::string(100000, '['));
  check_refused(folder, "nests too deeply");
  fs::remove(config);
  check_refused(folder, "config.json: No such file");
}

TEST_CASE("16-bit weights stay 16-bit, and give the bits of the same values in f32") {
  for (const Dtype dtype : {Dtype::bf16, Dtype::f16}) {
    const FixtureCopy folder("qwen2");
    const fs::path file = folder.path() / "model.safetensors";
    Tensors tensors = read_f32_tensors(file);
    for (auto& [name, tensor] : tensors) {
      for (float& value : tensor.values) {
        std::array<std::byte, 2> element{};
        kernels::store_element(dtype, value, element.data());
        value = kernels::load_element(dtype, element.data());
      }
    }
    write_tensors(file, tensors);
    const StepOutput expected = output_of(folder.path());

    for (auto& [name, tensor] : tensors) tensor.dtype = dtype;
    write_tensors(file, tensors);
    CHECK(load_weights(folder.path()).spec().weight_dtype == dtype);
    CHECK(output_of(folder.path()) == expected);

    tensors.at("lm_head.weight").dtype = Dtype::f32;
    write_tensors(file, tensors);
    CHECK(load_weights(folder.path()).spec().weight_dtype == Dtype::f32);
    CHECK(output_of(folder.path()) == expected);
  }
}

TEST_CASE("packed weights are sealed, and of the planned size") {
  const Descriptor packed(pack_weights(fixture("llama_uneven"), read_spec(fixture("llama_uneven"))));
  struct stat status {};
  REQUIRE(fstat(packed.get(), &status) == 0);
  CHECK(static_cast<std::size_t>(status.st_size) == packed_weight_bytes(read_spec(fixture("llama_uneven"))));
  CHECK(pwrite(packed.get(), "x", 1, 0) == -1);
  CHECK_THROWS_WITH(Weights(-1), "the descriptor does not hold packed weights");
}

TEST_CASE("a damaged safetensors file is refused") {
  const FixtureCopy folder("llama");
  const fs::path file = folder.path() / "model.safetensors";
  for (const std::uintmax_t size : {fs::file_size(file) - 1, std::uintmax_t{100}, std::uintmax_t{0}}) {
    fs::resize_file(file, size);
    check_refused(folder, "model.safetensors: the file is truncated");
  }
  write_file(file, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 651952\n");
  check_refused(folder, "git-lfs pointer");
  write_file(file, "<!DOCTYPE html>");
  check_refused(folder, "not a safetensors file");

  const std::vector<std::array<std::string, 2>> entries{
      {"7", "malformed"},
      {R"({"dtype": "F32", "shape": [-512, 64], "data_offsets": [0, 4]})", "malformed"},
      {R"({"dtype": "F32", "shape": [512, 64], "data_offsets": [4, 0]})", "malformed"},
      {R"({"dtype": "F32", "shape": [512, 64], "data_offsets": [0, 18446744073709551615]})", "truncated"},
      {R"({"dtype": "F32", "shape": [512, 64], "data_offsets": [0, 4]})", "has 4 bytes"},
      {R"({"dtype": "F8_E4M3", "shape": [512, 64], "data_offsets": [0, 4]})", "F8_E4M3"}};
  for (const auto& [entry, expected] : entries) {
    write_safetensors(file, "{\"model.embed_tokens.weight\": " + entry + "}", "data");
    check_refused(folder, expected);
  }
  fs::remove(file);
  check_refused(folder, "has neither model.safetensors nor");
}

TEST_CASE("a damaged index is refused") {
  const FixtureCopy folder("llama_uneven");
  const fs::path index = folder.path() / "model.safetensors.index.json";
  write_file(index, R"({"weight_map": {"a": "lost.safetensors"}})");
  check_refused(folder, "lost.safetensors: No such file");
  write_file(index, R"({"weight_map": {"a": "../model.safetensors"}})");
  check_refused(folder, "not the name of a file in this folder");
  write_file(index, "{}");
  check_refused(folder, "weight_map is missing");
}

}  // namespace
}  // namespace baton::model::testing
