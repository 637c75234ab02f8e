// On each device, finite weights that overflow are reported, wherever in the model they are.
#include <limits>

#include "model/forward/runner.hpp"
#include "tests/kernels/devices.hpp"
#include "tests/model/checkpoints.hpp"

namespace baton::model::testing {
namespace {

using namespace kernels::testing;

void on_every_device(const std::function<void(kernels::Device&)>& check) {
  check(reference_device());
  for_each_device(check);
}

TEST_CASE("a row is marked for a NaN, an infinity or a huge value in any table, but not in its padding") {
  constexpr int columns = 1101;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Table wide(7, kernels::padded(columns), 1e15F);
  Table narrow(7, 16);
  wide.view().row(0)[0] = std::numeric_limits<float>::quiet_NaN();
  wide.view().row(1)[columns - 1] = -infinity;
  wide.view().row(2)[columns] = infinity;
  wide.view().row(3)[700] = -1e20F;
  narrow.view().row(5)[15] = infinity;
  on_every_device([&](kernels::Device& device) {
    DeviceArrays arrays(device);
    float* marks = arrays.copy_of(std::vector<float>{1, 0, 0, 0, 0, 0, 0, 0});
    device.mark_overflows({{arrays.copy_of(wide), arrays.copy_of(narrow)},
                           marks,
                           arrays.copy_of(std::vector<std::int32_t>{7, 6, 5, 4, 3, 2, 0}),
                           columns});
    CHECK(arrays.read(marks, 8) == std::vector<float>{1, 0, 1, 0, 1, 0, 1, 1});
  });
}

TEST_CASE("a step reports an overflow in all that it caches, scores or samples from") {
  struct Case {
    std::string tensor;
    float factor;
    bool reaches_kv;
  };
  const std::vector<Token> tokens{5, 6, 7};
  const std::vector<std::int32_t> pages{0};
  const Sampling greedy{.temperature = 0};
  for (const Case& each :
       {Case{"model.norm.weight", 1, false}, Case{"model.layers.0.mlp.down_proj.weight", 1e25F, true},
        Case{"model.layers.2.self_attn.k_proj.weight", 1e38F, true},
        Case{"model.layers.2.mlp.down_proj.weight", 1e25F, false}, Case{"model.norm.weight", 1e38F, false}}) {
    INFO(each.tensor, " times ", each.factor);
    const FixtureCopy copy("llama");
    Tensors tensors = read_f32_tensors(copy.path() / "model.safetensors");
    for (float& value : tensors.at(each.tensor).values) value *= each.factor;
    write_tensors(copy.path() / "model.safetensors", tensors);
    const Weights weights = load_weights(copy.path());
    REQUIRE(weights.spec().layers == 3);
    on_every_device([&](kernels::Device& device) {
      KvCache cache(device, cache_layout(weights.spec(), KvDtype::fp8), {}, 1);  // It stores NaN as 448.
      Runner runner(device, nullptr, weights, cache, {}, {32, 2, 32, 2});
      const auto overflows = [&](const Row& row) {
        runner.run({&row, 1});
        return !runner.overflowed_rows().empty();
      };
      const std::span all(tokens);
      CHECK(overflows({.tokens = all, .pages = pages}) == each.reaches_kv);
      CHECK(overflows({.tokens = all, .pages = pages, .scoring = {all.subspan(1), 1}}) == (each.factor > 1));
      CHECK(overflows({all.first(1), 0, pages, &greedy}) == (each.factor > 1));
    });
  }
}

}  // namespace
}  // namespace baton::model::testing
