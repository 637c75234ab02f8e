// A checkpoint gives what it gives in transformers, or is refused by the name of the key or tensor at fault.
#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "model/config/read_spec.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/checkpoints.hpp"
#include "tests/model/group.hpp"

namespace baton::model::testing {
namespace {

using nlohmann::json;

// Unlike a merge patch, this can write a null.
void set_keys(const FixtureCopy& folder, const std::string& keys) {
  json config = json::parse(read_file(folder.path() / "config.json"));
  config.update(json::parse(keys));
  write_file(folder.path() / "config.json", config.dump());
}

template <class Edit>
void edit_tensors(const FixtureCopy& folder, Edit edit) {
  Tensors tensors = read_f32_tensors(folder.path() / "model.safetensors");
  edit(tensors);
  write_tensors(folder.path() / "model.safetensors", tensors);
}

// The root mean square of the logits' error against transformers', over the first positions.
double error_against_golden(const std::filesystem::path& folder, const std::string& name,
                            GroupOptions options = {}) {
  const Weights weights = load_weights(folder);
  const Golden golden = read_golden(name);
  const std::vector<float> logits = Group(weights, options).all_logits(std::span(golden.tokens).first(40));
  double squares = 0;
  for (std::size_t index = 0; index < logits.size(); ++index)
    squares += std::pow(logits[index] - golden.logits[index], 2);
  return std::sqrt(squares / static_cast<double>(logits.size()));
}

constexpr double f32_error = 2e-5;

TEST_CASE("a tied model whose checkpoint has a different head uses that head") {
  const FixtureCopy folder("qwen3");
  set_keys(folder, R"({"tie_word_embeddings": true})");
  CHECK(error_against_golden(folder.path(), "qwen3") < f32_error);

  edit_tensors(folder, [](Tensors& tensors) {
    tensors["lm_head.weight"] = tensors.at("model.embed_tokens.weight");
    tensors["lm_head.weight"].values.back() += 1;
  });
  CHECK_FALSE(load_weights(folder.path()).spec().tied_embeddings);
}

TEST_CASE("a tied table is packed once, under whichever names the checkpoint has it") {
  const Weights original = load_weights(fixture("llama"));
  const FixtureCopy folder("llama");
  edit_tensors(folder,
               [](Tensors& tensors) { tensors["lm_head.weight"] = tensors.at("model.embed_tokens.weight"); });
  CHECK(std::ranges::equal(load_weights(folder.path()).tensor_bytes(), original.tensor_bytes()));
  edit_tensors(folder, [](Tensors& tensors) { tensors.erase("model.embed_tokens.weight"); });
  CHECK(std::ranges::equal(load_weights(folder.path()).tensor_bytes(), original.tensor_bytes()));
}

TEST_CASE("tensors that the config has no use for are left out, with a warning") {
  const FixtureCopy folder("llama");
  edit_tensors(folder, [](Tensors& tensors) {
    tensors["model.layers.0.self_attn.q_proj.bias"] = {{128}, std::vector<float>(128, 1)};
    tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = {{8}, std::vector<float>(8, 1)};
  });
  CHECK(error_against_golden(folder.path(), "llama") < f32_error);
  std::vector<std::string> warnings;
  fit_to_checkpoint(read_spec(folder.path()), Checkpoint(folder.path()), &warnings);
  REQUIRE(warnings.size() == 1);
  CHECK(warnings[0].find("1 of the checkpoint's tensors, such as \"model.layers.0.self_attn.q_proj.bias") !=
        std::string::npos);
}

TEST_CASE("a key that would change the result in transformers is refused") {
  const std::vector<std::array<std::string, 3>> cases{
      {"llama", R"({"is_causal": false})", "is_causal"},
      {"llama", R"({"per_layer_config": {"1": {"rms_norm_eps": 0.1}}})", "per_layer_config"},
      {"llama", R"({"configuration_files": ["config.4.0.0.json"]})", "configuration_files"},
      {"llama", R"({"transformers_weights": "other.safetensors"})", "transformers_weights"},
      {"llama", R"({"transformers_weights": "model.safetensors.index.json"})", "transformers_weights"},
      {"llama", R"({"original_max_position_embeddings": 64})", "original_max_position_embeddings is 64"},
      {"llama", R"({"rope_theta": 500000, "rope_scaling": {"rope_type": "default"}})", "rope_scaling"},
      {"qwen2", R"({"rope_scaling": {"rope_type": "default"}})", "rope_scaling"},
      {"qwen3", R"({"rope_parameters": {"full_attention": {"rope_theta": 5}}})", "rope_parameters"},
      {"qwen2", R"({"dual_chunk_attention_config": {"local_size": 8}})",
       "dual_chunk_attention_config.chunk_size"},
      {"qwen3_moe", R"({"use_sliding_window": true, "sliding_window": 8, "max_window_layers": 3})",
       "use_sliding_window"},
      {"deepseek_v3", R"({"norm_topk_prob": null})", "norm_topk_prob is null"},
      {"deepseek_v3", R"({"rope_interleave": null})", "rope_interleave"},
      {"deepseek_v3", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {"deepseek_v3", R"({"num_local_experts": 8})", "num_local_experts"},
      {"deepseek_v3", R"({"layer_types": ["sliding_attention"]})", "layer_types"},
      {"deepseek_v4_official", R"({"layer_types": ["sliding_attention"]})", "layer_types"},
      {"deepseek_v4_official", R"({"mlp_layer_types": ["moe", "moe", "moe", "moe", "moe"]})",
       "mlp_layer_types"},
      {"deepseek_v4_official", R"({"compress_rates": {"compressed_sparse_attention": 8}})", "compress_rates"},
      {"deepseek_v4_official", R"({"compress_rate_hca": 64})", "compress_rate_hca"},
      {"deepseek_v4_official", R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {"deepseek_v4_official", R"({"mlp_bias": true})", "mlp_bias"},
      {"deepseek_v4_official", R"({"norm_topk_prob": false})", "norm_topk_prob"},
      {"deepseek_v4_official", R"({"n_shared_experts": 0})", "n_shared_experts"},
      {"deepseek_v4_official", R"({"rope_scaling": {"main": {}, "compress": {}}})", "rope_scaling"},
      {"deepseek_v4_official", R"({"rope_scaling": {"rope_theta": 5}})", "rope_scaling.rope_theta"},
      {"deepseek_v4_official", R"({"rope_scaling": {"type": "yarn", "factor": 2, "attention_factor": 2}})",
       "attention_factor"}};
  for (const auto& each : cases) {
    CAPTURE(each[1]);
    const FixtureCopy folder(each[0]);
    set_keys(folder, each[1]);
    CHECK_THROWS_WITH(load_weights(folder.path()), doctest::Contains(each[2].c_str()));
  }
}

TEST_CASE("keys that agree with each other, or that are turned off, change nothing") {
  const std::vector<std::array<std::string, 2>> cases{
      {"llama", R"({"is_causal": true, "per_layer_config": {}, "transformers_weights": "model.safetensors",
                    "original_max_position_embeddings": 128, "rope_scaling": {}, "sliding_window": 4096})"},
      {"qwen2",
       R"({"rope_theta": 1e6, "rope_scaling": {"rope_type": "default"}, "dual_chunk_attention_config": null})"},
      {"qwen3_moe", R"({"sliding_window": 8})"},
      {"deepseek_v4_official", R"({"partial_rotary_factor": 0.2, "compress_rate_csa": 4,
          "mlp_layer_types": ["hash_moe", "hash_moe", "moe", "moe", "moe"],
          "layer_types": ["sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention",
                          "compressed_sparse_attention", "heavily_compressed_attention"]})"}};
  for (const auto& each : cases) {
    CAPTURE(each[1]);
    const FixtureCopy folder(each[0]);
    set_keys(folder, each[1]);
    CHECK(read_spec(folder.path()).max_context == 4096);
    CHECK(error_against_golden(folder.path(), each[0]) < f32_error);
  }
}

TEST_CASE("the context ends where another kind of attention would begin") {
  const auto context_with = [](const std::string& name, const std::string& keys) {
    const FixtureCopy folder(name);
    set_keys(folder, keys);
    const Spec spec = read_spec(folder.path());
    return std::to_string(spec.max_context) + " " + key_of(spec.context_limit);
  };
  // Qwen2.5-1M, whose model card promises the same results without dual chunks up to 262,144 tokens.
  CHECK(context_with("qwen2", R"({"max_position_embeddings": 1010000, "dual_chunk_attention_config":
      {"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144}})") ==
        "262144 dual_chunk_attention_config");
  CHECK(context_with("qwen3_moe", R"({"dual_chunk_attention_config":
      {"chunk_size": 512, "local_size": 32, "original_max_position_embeddings": 100}})") ==
        "100 dual_chunk_attention_config");
  CHECK(context_with("llama", R"({"sliding_window": 64})") == "64 sliding_window");
  CHECK(context_with("deepseek_v3", R"({"attention_chunk_size": 32})") == "32 attention_chunk_size");
}

TEST_CASE("DeepSeek-V3 applies rms_norm_eps where transformers does") {
  const FixtureCopy folder("deepseek_v3");
  // A residual 1,024 times larger and an epsilon 1,024 squared times larger cancel in the residual's norms.
  // So the logits stay the same only if the attention's own two norms keep their epsilon.
  set_keys(folder, R"({"rms_norm_eps": 1.048576})");
  edit_tensors(folder, [](Tensors& tensors) {
    for (auto& [name, tensor] : tensors) {
      if (!name.ends_with("embed_tokens.weight") && !name.ends_with("o_proj.weight") &&
          !name.ends_with("down_proj.weight"))
        continue;
      for (float& value : tensor.values) value *= 1024;
    }
  });
  CHECK(error_against_golden(folder.path(), "deepseek_v3") < f32_error);
  CHECK(numerics_suffix(read_spec(folder.path()), KvDtype::bf16) != "");
  CHECK(numerics_suffix(read_spec(fixture("deepseek_v3")), KvDtype::fp8) == "");
}

TEST_CASE("exactly the NaNs and infinities of each type are found, wherever they lie") {
  for (const Stored type : {Stored::f32, Stored::bf16, Stored::f16, Stored::e4m3, Stored::e8m0}) {
    const std::size_t size = stored_bytes(type);
    int wrong = 0;
    for (std::uint32_t bits = 0; bits < (size == 1 ? 0x100U : 0x10000U); ++bits) {
      std::vector<std::byte> elements(11 * size);
      std::byte* element = &elements[bits % 11 * size];
      const std::uint32_t pattern = size == 4 ? bits << 16 | bits : bits;
      std::memcpy(element, &pattern, size);
      const bool is_finite =
          type == Stored::e4m3 ? bits % 128 != 127 : std::isfinite(load_stored(type, element));
      if (are_finite(type, elements) != is_finite) ++wrong;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a NaN in any kind of tensor is refused by the tensor's name") {
  for (const std::string name : {"qwen2", "deepseek_v4_quant"}) {
    const FixtureCopy folder(name);
    const std::string original = read_file(folder.path() / "model.safetensors");
    const Checkpoint checkpoint(fixture(name));
    std::set<std::pair<Stored, std::size_t>> kinds;  // Each type, as a matrix and as a vector.
    for (const WantedTensor& wanted : weight_layout(read_spec(folder.path())).tensors()) {
      const Checkpoint::Tensor tensor = checkpoint.find(wanted);
      if (tensor.type > Stored::e8m0 || !kinds.emplace(tensor.type, wanted.shape.size()).second) continue;
      const std::size_t size = stored_bytes(tensor.type);
      std::string damaged = original;
      damaged.replace(tensor.offset + (wanted.elements() - 1) * size, size, size, '\xff');
      write_file(folder.path() / "model.safetensors", damaged);
      const std::string expected = "tensor " + wanted.name + " has a value that is not finite";
      CHECK_THROWS_WITH(load_weights(folder.path()), doctest::Contains(expected.c_str()));
    }
    CHECK(kinds.size() >= 2);
  }
}

// Multiplies the first KV head's keys and values by `factor`, and divides what reads them. With a power of
// two, the model's logits stay exactly the same. Qwen3's heads share their norms, so there it is every head's
// keys.
void magnify_kv(const FixtureCopy& folder, float factor) {
  const Spec spec = read_spec(folder.path());
  const std::size_t query_channels =
      std::size_t{1} * spec.attention.head_dim * (spec.heads / spec.attention.kv_heads);
  edit_tensors(folder, [&](Tensors& tensors) {
    for (auto& [name, tensor] : tensors) {
      const auto is = [&name = name](const char* module) { return name.find(module) != std::string::npos; };
      const std::size_t columns = tensor.shape.size() == 2 ? tensor.shape[1] : 1;
      const bool is_made = is("v_proj") || is(spec.gqa.qk_norm ? "k_norm" : "k_proj");
      for (std::size_t index = 0; index < tensor.values.size(); ++index) {
        const bool reads_keys =
            is(spec.gqa.qk_norm ? "q_norm" : "q_proj") && index / columns < query_channels;
        const bool reads_values = is("o_proj") && index % columns < query_channels;
        if (is_made && std::cmp_less(index / columns, spec.attention.head_dim))
          tensor.values[index] *= factor;
        if (reads_keys || reads_values) tensor.values[index] /= factor;
      }
    }
  });
}

TEST_CASE("an fp8 cache is as accurate for keys and values of any size, at any TP size") {
  const std::vector<Token> tokens = random_tokens(40, 512, 1);
  for (const std::string name : {"qwen2", "qwen3"}) {
    CAPTURE(name);
    // fp8 keeps 4 bits of each key and value, and the logits have a spread of about 1.
    for (const bool reference : {false, true})
      CHECK(error_against_golden(fixture(name), name, {.kv_dtype = KvDtype::fp8, .reference = reference}) <
            0.15);
    const Weights original = load_weights(fixture(name));
    const StepOutput expected = Group(original, {.kv_dtype = KvDtype::fp8}).run(tokens, 0, page_table(0));
    for (const float factor : {0x1p12F, 0x1p-12F}) {
      const FixtureCopy folder(name);
      magnify_kv(folder, factor);
      const Weights weights = load_weights(folder.path());
      Group group(weights, {.tp = 2, .kv_dtype = KvDtype::fp8});
      group.run(std::span(tokens).first(39), 0, page_table(0));
      CHECK(group.run(std::span(tokens).last(1), 39, page_table(0)) == expected);
    }
  }
}

TEST_CASE("an fp8 cache holds a bias far past 448") {
  // Attention's weights add up to 1, so a bias on the values passes through, and 4096 is exact in fp8.
  const FixtureCopy folder("qwen2");
  edit_tensors(folder,
               [](Tensors& tensors) { tensors.at("model.layers.0.self_attn.v_proj.bias").values[0] = 4096; });
  const Weights weights = load_weights(folder.path());
  const std::vector<Token> tokens = random_tokens(20, 512, 1);
  const std::vector<float> exact = Group(weights).all_logits(tokens);
  const std::vector<float> narrow = Group(weights, {.kv_dtype = KvDtype::fp8}).all_logits(tokens);
  float largest = 0;
  for (std::size_t index = 0; index < exact.size(); ++index)
    largest = std::max(largest, std::abs(exact[index] - narrow[index]));
  CHECK(largest < 0.01);
}

TEST_CASE("only an fp8 cache of grouped-query attention has numerics of its own") {
  const Spec spec = read_spec(fixture("qwen2"));
  CHECK(numerics_suffix(spec, KvDtype::fp8) != "");
  CHECK(numerics_suffix(spec, KvDtype::bf16) == "");
  CHECK(numerics_suffix(spec, KvDtype::f32) == "");
}

}  // namespace
}  // namespace baton::model::testing
