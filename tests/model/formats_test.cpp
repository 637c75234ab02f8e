// The quantized formats of ModelOpt, compressed-tensors and the `fp8` method.
#include <doctest/doctest.h>

#include <array>
#include <nlohmann/json.hpp>

#include "model/config/read_spec.hpp"
#include "model/spec/descriptor.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/weight_layout.hpp"
#include "tests/model/group.hpp"
#include "tests/model/quantized_checkpoints.hpp"

namespace baton::model::testing {
namespace {

using kernels::Dtype;
using nlohmann::json;

constexpr Scheme modelopt_nvfp4{Scheme::nvfp4, 1, 16};
constexpr Scheme block_fp8{.block_rows = 128, .block_columns = 128, .scale_name = "weight_scale_inv"};
constexpr Scheme int4_groups{Scheme::int4, 1, 64, Dtype::bf16, true, false};

bool has(const std::string& name, const char* part) {
  return name.find(part) != std::string::npos;
}

SchemeOf for_projections(const Scheme& scheme) {
  return
      [=](const std::string& module) { return has(module, "_proj") ? std::optional(scheme) : std::nullopt; };
}

json modelopt(const char* algorithm) {
  return {{"quant_method", "modelopt"}, {"quant_algo", algorithm}, {"ignore", {"lm_head"}}};
}

json compressed_tensors(const char* format, const char* weights) {
  return {{"quant_method", "compressed-tensors"},
          {"format", format},
          {"ignore", {"lm_head"}},
          {"config_groups", {{"group_0", {{"targets", {"Linear"}}, {"weights", json::parse(weights)}}}}}};
}

json int4_config() {
  return compressed_tensors("pack-quantized", R"({"num_bits": 4, "group_size": 64, "symmetric": false})");
}

void set_quantization(const FixtureCopy& folder, const json& quantization) {
  folder.patch_config(json{{"quantization_config", quantization}}.dump());
}

// Quantized checkpoints hold experts one by one.
void unstack_experts(Tensors& tensors) {
  for (const auto& [name, stack] : Tensors(tensors)) {
    if (stack.shape.size() != 3 || !has(name, "experts.")) continue;
    const auto parts = name.ends_with("down_proj") ? std::vector{"down"} : std::vector{"gate", "up"};
    const std::vector shape{stack.shape[1] / parts.size(), stack.shape[2]};
    const auto size = static_cast<std::ptrdiff_t>(shape[0] * shape[1]);
    auto first = stack.values.begin();
    for (std::size_t expert = 0; expert < stack.shape[0]; ++expert) {
      for (const char* part : parts) {
        const std::string module = name.substr(0, name.rfind('.') + 1) + std::to_string(expert) + "." + part;
        tensors[module + "_proj.weight"] = {shape, {first, first + size}};
        first += size;
      }
    }
    tensors.erase(name);
  }
}

struct Model : FixtureCopy {
  explicit Model(const std::string& name)
      : FixtureCopy(name), tensors(read_f32_tensors(path() / "model.safetensors")) {}

  void save(const Tensors& saved) const { write_tensors(path() / "model.safetensors", saved); }

  // A prompt, and then one token, which other kernels multiply.
  std::array<StepOutput, 2> run(GroupOptions options) const {
    const Weights weights = load_weights(path());
    Group group(weights, options);
    return {group.run(random_tokens(20, 512, 1), 0, page_table(0)),
            group.run(random_tokens(1, 512, 2), 20, page_table(0))};
  }

  // Leaves the quantized checkpoint in the folder.
  void check_quantized(const SchemeOf& scheme_of, const std::function<void()>& describe) {
    const Tensors quantized = quantize_checkpoint(tensors, scheme_of);
    save(tensors);
    const std::array<StepOutput, 2> expected = run({});
    save(quantized);
    describe();
    CHECK(run({.tp = 4}) == expected);
    std::vector<std::string> warnings;
    const WeightLayout layout =
        weight_layout(fit_to_checkpoint(read_spec(path()), Checkpoint(path()), &warnings));
    CHECK(warnings.empty());
    int unpacked = 0;
    for (const MatrixSource& source : layout.matrix_sources)
      unpacked +=
          scheme_of(source.module) && !source.transposes && !kernels::is_scaled(source.slot.type.dtype);
    CHECK(unpacked == 0);
  }

  void check_quantized(const SchemeOf& scheme_of, const json& quantization) {
    check_quantized(scheme_of, std::function<void()>([&] { set_quantization(*this, quantization); }));
  }

  Tensors tensors;
};

// A fixture at sizes that leave the last group of columns, and the last block of rows, partly filled.
struct RandomModel : Model {
  explicit RandomModel(const std::string& name) : Model(name) {
    patch_config(R"({"hidden_size": 160, "head_dim": 32, "q_lora_rank": 64, "qk_nope_head_dim": 32,
                     "qk_rope_head_dim": 16, "v_head_dim": 32, "intermediate_size": 224,
                     "tie_word_embeddings": false})");
    randomize_weights(Dtype::f32);
    tensors = read_f32_tensors(path() / "model.safetensors");
  }
};

TEST_CASE("each quantized format gives the bits of a checkpoint of its dequantized values") {
  const std::vector<std::pair<Scheme, json>> cases{
      {modelopt_nvfp4, modelopt("NVFP4")},
      {{}, modelopt("FP8")},
      {{Scheme::fp8, 1}, modelopt("FP8_PER_CHANNEL_PER_TOKEN")},
      {{Scheme::fp8, 128, 128}, modelopt("FP8_PB_WO")},
      {{Scheme::nvfp4, 1, 16, Dtype::f32, true},
       compressed_tensors("nvfp4-pack-quantized", R"({"type": "float", "num_bits": 4, "group_size": 16})")},
      {{Scheme::mxfp4, 1, 32, Dtype::f32, true},
       compressed_tensors("mxfp4-pack-quantized", R"({"type": "float", "num_bits": 4, "group_size": 32})")},
      {{Scheme::fp8, 1, 0, Dtype::bf16},
       compressed_tensors("float-quantized", R"({"type": "float", "strategy": "channel"})")},
      {{Scheme::fp8, 32, 64, Dtype::bf16},
       compressed_tensors("float-quantized",
                          R"({"type": "float", "strategy": "block", "block_structure": [32, 64]})")},
      {{Scheme::int8, 1, 0, Dtype::f16}, compressed_tensors("int-quantized", R"({"group_size": -1})")},
      {{Scheme::int8, 0, 0, Dtype::f32, false, false},
       compressed_tensors("int-quantized", R"({"symmetric": false})")},
      {{Scheme::int8, 1, 96, Dtype::f32, true, false},
       compressed_tensors("pack-quantized", R"({"group_size": 96, "symmetric": false})")},
      {{Scheme::int4, 1, 128, Dtype::f16, true},
       compressed_tensors("pack-quantized", R"({"num_bits": 4, "group_size": 128, "actorder": "weight"})")},
      {int4_groups, int4_config()}};
  for (const auto& [scheme, quantization] : cases) {
    INFO(quantization.dump());
    RandomModel("deepseek_v3").check_quantized(for_projections(scheme), quantization);
  }
}

TEST_CASE(
    "a quantized model gives the same bits at every TP size, in bf16 arithmetic and with an fp8 cache") {
  for (const auto& [scheme, quantization] :
       {std::pair{modelopt_nvfp4, modelopt("W4A16_NVFP4")}, {int4_groups, int4_config()}}) {
    RandomModel model("qwen2");
    model.check_quantized(for_projections(scheme), quantization);
    const auto expected = model.run({.kv_dtype = KvDtype::fp8});
    CHECK(model.run({.tp = 8, .kv_dtype = KvDtype::fp8}) == expected);
    CHECK(model.run({.tp = 2, .threads = 3, .kv_dtype = KvDtype::fp8}) == expected);
  }
}

TEST_CASE("Qwen3.5, GLM-5 and Gemma 4 give the bits of their dequantized values too") {
  for (const std::string name : {"qwen3_5_moe", "glm_moe_dsa", "gemma4", "gemma4_small"}) {
    for (const auto& [scheme, quantization] :
         {std::pair{modelopt_nvfp4, modelopt("NVFP4")}, {int4_groups, int4_config()}}) {
      INFO(name, " ", quantization.dump());
      Model model(name);
      unstack_experts(model.tensors);
      // The fixtures' heads, and some of their MLPs, are too narrow to be a quantized matrix's input.
      const auto scheme_of = [&, chosen = scheme](const std::string& module) {
        const bool is_left_out = has(module, "embed") || has(module, "lm_head") || has(module, ".o_proj") ||
                                 model.tensors.at(module + ".weight").shape[1] % 32 != 0;
        return is_left_out ? std::nullopt : std::optional(chosen);
      };
      model.check_quantized(scheme_of, quantization);
    }
  }
}

// The formats that the config alone gives, which is all that a plan has.
void check_planned(const FixtureCopy& folder, const SchemeOf& scheme_of) {
  for (const MatrixSource& source : weight_layout(read_spec(folder.path())).matrix_sources) {
    CAPTURE(source.module);
    CHECK(source.format.is_quantized() == scheme_of(source.module).has_value());
  }
}

TEST_CASE("ModelOpt's own file may exclude modules by glob, or give each its format") {
  const auto check = [](const SchemeOf& scheme_of, const json& quantization) {
    RandomModel model("qwen3_moe");
    model.check_quantized(
        scheme_of, std::function<void()>([&] {
          write_file(model.path() / "hf_quant_config.json", json{{"quantization", quantization}}.dump());
        }));
    check_planned(model, scheme_of);
  };
  check(
      [](const std::string& module) {
        const bool is_excluded = has(module, "layers.0.self_attn") || has(module, "o_proj");
        return has(module, "_proj") && !is_excluded ? std::optional(modelopt_nvfp4) : std::nullopt;
      },
      {{"quant_algo", "NVFP4"}, {"exclude_modules", {"lm_head", "model.layers.0.self_attn*", "*.o_proj"}}});
  check(
      [](const std::string& module) -> std::optional<Scheme> {
        if (module == "lm_head" || has(module, "layers.0.mlp.experts")) return modelopt_nvfp4;
        return module == "model.layers.1.self_attn.k_proj" ? std::optional(Scheme{}) : std::nullopt;
      },
      json::parse(R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {
          "lm_head": {"quant_algo": "W4A16_NVFP4", "group_size": 16},
          "model.layers.0.mlp.experts": {"quant_algo": "NVFP4"},
          "model.layers.1.self_attn.k_proj": {"quant_algo": "FP8"}}})"));
}

TEST_CASE("in compressed-tensors, a name outranks an expression, which outranks a class") {
  const auto scheme_of = [](const std::string& module) -> std::optional<Scheme> {
    if (!has(module, "_proj") || has(module, "v_proj")) return std::nullopt;
    if (has(module, "down_proj") && module != "model.layers.1.mlp.down_proj") return Scheme{Scheme::int8, 1};
    return int4_groups;
  };
  json quantization = int4_config();
  quantization.merge_patch(
      json::parse(R"({"format": "mixed-precision", "ignore": ["lm_head", "re:.*v_proj", "re:q_proj"],
      "config_groups": {
        "group_0": {"format": "pack-quantized", "targets": ["Linear", "model.layers.1.mlp.down_proj"]},
        "group_1": {"format": "int-quantized", "targets": ["re:.*down"], "weights": {"strategy": "channel"}}}})"));
  RandomModel model("qwen3_moe");
  model.check_quantized(scheme_of, quantization);
  check_planned(model, scheme_of);
}

TEST_CASE("the fp8 method leaves out the modules that it lists") {
  const auto scheme_of = [](const std::string& module) {
    const bool is_listed =
        has(module, "kv_b_proj") || has(module, "layers.1.self_attn.") || has(module, "shared_experts");
    return has(module, "_proj") && !is_listed ? std::optional(block_fp8) : std::nullopt;
  };
  RandomModel model("deepseek_v3");
  model.check_quantized(scheme_of, json::parse(R"({"quant_method": "fp8", "weight_block_size": [128, 128],
      "modules_to_not_convert": ["kv_b_proj", "model.layers.1.self_attn", "model.layers.*.mlp.shared_experts",
                                 "model.layers.0.mlp.gate", "model.layers.1.mlp.gate"]})"));
  check_planned(model, scheme_of);
}

TEST_CASE("the tensors decide for a router, a tied head, and a module that the config forgets to exclude") {
  RandomModel model("qwen3_moe");
  json quantization = modelopt("NVFP4");
  quantization.erase("ignore");
  model.check_quantized(
      [](const std::string& module) {
        return has(module, "embed") || has(module, "q_proj") ? std::nullopt : std::optional(modelopt_nvfp4);
      },
      std::function<void()>([&] {
        set_quantization(model, quantization);
        model.patch_config(R"({"tie_word_embeddings": true})");
      }));
}

TEST_CASE(
    "a plan without weights has the size of the packed weights, and random weights keep the logits finite") {
  for (const auto& [scheme, quantization] :
       {std::pair{modelopt_nvfp4, modelopt("NVFP4")},
        {int4_groups, int4_config()},
        {{Scheme::int8, 1, 0, Dtype::bf16},
         compressed_tensors("int-quantized", R"({"strategy": "channel"})")}}) {
    RandomModel model("qwen3_moe");
    model.patch_config(R"({"dtype": "bfloat16"})");
    const std::size_t unquantized_bytes = packed_weight_bytes(read_spec(model.path()));
    for (auto& [name, tensor] : model.tensors) tensor.dtype = Dtype::bf16;
    model.save(quantize_checkpoint(model.tensors, for_projections(scheme)));
    set_quantization(model, quantization);
    const Spec packed = load_weights(model.path()).spec();
    std::filesystem::remove(model.path() / "model.safetensors");
    const Spec planned = read_spec(model.path());
    CHECK(packed_weight_bytes(planned) == packed_weight_bytes(packed));
    CHECK(packed_weight_bytes(planned) < unquantized_bytes);

    const Weights dummy(Descriptor(pack_dummy_weights(planned)).get());
    const std::vector<float> logits = Group(dummy).run(random_tokens(9, 512, 1), 0, page_table(0)).logits;
    CHECK(std::ranges::all_of(logits, [](float logit) { return std::abs(logit) < 20; }));
    CHECK(std::ranges::max(logits) > 0.1F);
  }
}

TEST_CASE("what a quantization config asks for and baton lacks is refused by its key") {
  const auto check = [](json quantization, const json& patch, const std::string& expected) {
    const FixtureCopy folder("qwen3_moe");
    quantization.merge_patch(patch);
    set_quantization(folder, quantization);
    check_refused(folder, expected);
  };
  const std::vector<std::array<std::string, 2>> of_weights{
      {R"({"actorder": "group"})", "group_0.weights.actorder is \"group\": groups that weight_g_idx"},
      {R"({"num_bits": 3})", "num_bits is 3: only 4 or 8"},
      {R"({"type": "float"})", "type is \"float\": the format pack-quantized needs int"},
      {R"({"group_size": 16})", "group_size is 16: only multiples of 32"},
      {R"({"strategy": "token"})", "strategy is \"token\""},
      {R"({"strategy": "block", "block_structure": [8, 8]})", "block_structure is [8,8]"},
      {R"({"dynamic": true})", "dynamic is true"}};
  for (const auto& [patch, expected] : of_weights)
    check(int4_config(), {{"config_groups", {{"group_0", {{"weights", json::parse(patch)}}}}}}, expected);
  const std::vector<std::array<std::string, 2>> of_config{
      {R"({"format": "marlin-24"})", "quantization_config.format is \"marlin-24\""},
      {R"({"sparsity_config": {"format": "sparse-24-bitmask"}})", "sparsity_config.format"},
      {R"({"transform_config": {"config_groups": {"u": {}}}})", "transform_config"},
      {R"({"ignore": "lm_head"})", "ignore is \"lm_head\": expected a list of strings"},
      {R"({"ignore": ["re:("]})", "is not a valid regular expression"},
      {R"({"ignore": ["re:(.*)*(.*)*\\d\\d\\d\\d"]})", "takes too long to match"},
      {R"({"ignore": ["re:.*up_proj"]})", "up_proj are multiplied together"},
      {R"({"ignore": ["re:.*experts.2"]})", "experts.2.gate_proj are multiplied together"},
      {R"({"config_groups": {"group_0": {"targets": ["Embedding"]}}})", "a quantized model.embed_tokens"},
      {R"({"config_groups": {"W4A16": ["Linear"]}})", "expected an object for each group"}};
  for (const auto& [patch, expected] : of_config) check(int4_config(), json::parse(patch), expected);
  check(modelopt("NVFP4_AWQ"), json::object(), "quant_algo is \"NVFP4_AWQ\"");
  check(modelopt("NVFP4"), {{"group_size", 32}}, "group_size is 32: only 16");
  check(modelopt("MIXED_PRECISION"), json::object(), "quantized_layers is missing");
  check(modelopt("MIXED_PRECISION"), {{"quantized_layers", {{"lm_head", {{"quant_algo", "MXFP8"}}}}}},
        "quantized_layers.lm_head.quant_algo is \"MXFP8\"");
  check({{"quant_method", "mxfp4"}}, json::object(), "quant_method is \"mxfp4\"");
}

TEST_CASE("a quantized checkpoint that is damaged, or has reordered columns, is refused by its tensor") {
  RandomModel model("qwen2");
  set_quantization(model, modelopt("NVFP4"));
  const Tensors sound = quantize_checkpoint(model.tensors, for_projections(modelopt_nvfp4));
  const std::string prefix = "model.layers.1.mlp.up_proj.";
  const auto check = [&](const std::function<void(Tensors&)>& damage, const std::string& expected) {
    Tensors tensors = sound;
    damage(tensors);
    model.save(tensors);
    check_refused(model, prefix + expected);
  };
  check([&](Tensors& all) { all.erase(prefix + "weight_scale_2"); }, "weight_scale_2 is missing");
  check([&](Tensors& all) { all[prefix + "weight_scale_2"].values = {-1}; }, "weight_scale_2 holds -1");
  check([&](Tensors& all) { all[prefix + "weight_scale"].raw_bytes[5] = 0x7f; },
        "weight_scale has a value that is not");
  check(
      [&](Tensors& all) {
        all[prefix + "weight_scale"].shape = {10, 224};
      },
      "weight_scale has shape [10, 224]");
  check([&](Tensors& all) { all[prefix + "weight_g_idx"] = {{1}, {0}}; }, "weight_g_idx");
}

}  // namespace
}  // namespace baton::model::testing
