// Each CPU kernel against its plain twin, at sizes that leave tiles, strips, pages and spans partly filled.
#include <algorithm>
#include <array>

#include "tests/kernels/arrays.hpp"

namespace baton::kernels::testing {
namespace {

// A sum of a few hundred terms of size 1 in f32 errs by about sqrt(n) steps of 2^-24 of its partial sums.
constexpr double sum_tolerance = 2e-5;

struct PackedMatrix {
  PackedMatrix(Dtype dtype, int rows, int columns)
      : storage(element_bytes(dtype) * rows * columns),
        matrix(Matrix::dense(storage.data(), dtype, rows, columns)) {
    const std::vector<float> values = random_floats(std::size_t{1} * rows * columns);
    for (std::size_t index = 0; index < values.size(); ++index) {
      store_element(dtype, values[index], &storage[index * element_bytes(dtype)]);
    }
  }

  std::vector<std::byte> storage;
  Matrix matrix;
};

void check_matmul(Matmul op, int tokens) {
  Table input(tokens, op.weights.columns);
  const Table before(tokens, op.weights.rows + panel_rows);  // Wider than the product: the rest must stay.
  const auto run_on = [&](Device& device) {
    Table output = before;
    op.input = input.view();
    op.output = output.view();
    device.matmul({&op, 1});
    return output.values;
  };
  const std::vector<float> expected = run_on(reference_device());
  for_each_cpu_device([&](Device& device) { check_close(run_on(device), expected, sum_tolerance); });
}

TEST_CASE("16-bit types round to the nearest value, and back exactly") {
  const auto rounded = [](Dtype dtype, float value) {
    std::array<std::byte, 2> element{};
    store_element(dtype, value, element.data());
    return load_element(dtype, element.data());
  };
  CHECK(rounded(Dtype::bf16, 1 + 0x1p-8F) == 1);
  CHECK(rounded(Dtype::bf16, 1 + 0x3p-8F) == 1 + 0x1p-6F);
  CHECK(rounded(Dtype::f16, 1 + 0x1p-11F) == 1);
  CHECK(rounded(Dtype::f16, -0x3p-25F) == -0x1p-23F);
  CHECK(rounded(Dtype::f16, 65519) == 65504);
  CHECK(std::isinf(rounded(Dtype::f16, 65520)));
  const std::uint16_t one_and_a_half = 0x3e00;
  CHECK(load_element(Dtype::f16, reinterpret_cast<const std::byte*>(&one_and_a_half)) == 1.5F);
  for (const Dtype dtype : {Dtype::bf16, Dtype::f16}) {
    int changed = 0;
    for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
      const float value = load_element(dtype, reinterpret_cast<const std::byte*>(&bits));
      const float back = rounded(dtype, value);
      changed += std::isnan(value) ? !std::isnan(back) : back != value;
    }
    CHECK(changed == 0);
  }
}

TEST_CASE("a packed row is looked up as it was written") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f16}) {
    PackedMatrix table(dtype, 48, 32);
    std::vector<float> row(32);
    std::vector<std::byte> elements(row.size() * element_bytes(dtype));
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = static_cast<float>(column);
      store_element(dtype, row[column], &elements[column * element_bytes(dtype)]);
    }
    const std::int32_t token = 21;
    pack_row(table.matrix, table.storage.data(), token, elements);
    Table output(1, 32);
    reference_device().embed({table.matrix, &token, output.view()});
    CHECK(output.values == row);
    CHECK(table.matrix.row_range(16, 16).column_range(16, 16).at(5, 3) == 19);
  }
}

TEST_CASE("matmul") {
  for (const Dtype dtype : {Dtype::f32, Dtype::bf16, Dtype::f16}) {
    for (const int rows : {16, 32, 48, 96, 144}) {
      const PackedMatrix weights(dtype, rows, 80);
      const std::vector<float> bias = random_floats(rows);
      for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 139}) {
        INFO("type ", static_cast<int>(dtype), ", ", rows, " rows, ", tokens, " tokens");
        check_matmul({.weights = weights.matrix}, tokens);
        check_matmul({.weights = weights.matrix, .bias = bias.data(), .gated = rows % 32 == 0}, tokens);
        check_matmul({.weights = weights.matrix, .slice_ends = std::array{0, 16, 16, 48, 48, 48, 64, 80}},
                     tokens);
        check_matmul({.weights = weights.matrix.column_range(16, 48), .slice_ends = std::array{32, 48}},
                     tokens);
      }
    }
  }
}

TEST_CASE("the gate saturates without overflow") {
  PackedMatrix weights(Dtype::f32, 32, 16);
  std::vector<float> bias = random_floats(32);
  std::copy_n(std::array{-1e6F, -1000.0F, -88.0F, -64.0F, 64.0F, 89.0F, 1000.0F, 1e30F}.begin(), 8,
              bias.begin());
  check_matmul({.weights = weights.matrix, .bias = bias.data(), .gated = true}, 2);
}

TEST_CASE("add and norm") {
  for (const int size : {6, 16, 54, 577}) {
    const int tokens = 35;
    Table start(tokens, padded(size));
    Table update(tokens, padded(size));
    Table bias(1, padded(size));
    for (Table* table : {&start, &update, &bias}) {
      for (int row = 0; row < table->rows; ++row)
        std::fill(table->view().row(row) + size, table->view().row(row + 1), 0);
    }
    const std::vector<float> weight = random_floats(padded(size));
    for (const int added : {0, 1, 2}) {
      const auto run_on = [&](Device& device) {
        Table residual = start;
        Table output(tokens, padded(size));
        device.add_norm({residual.view(),
                         added > 0 ? update.values.data() : nullptr,
                         added > 1 ? bias.values.data() : nullptr,
                         {weight.data(), size, 1e-3F},
                         output.view()});
        output.values.insert(output.values.end(), residual.values.begin(), residual.values.end());
        return output.values;
      };
      for_each_cpu_device(
          [&](Device& device) { check_close(run_on(device), run_on(reference_device()), 1e-6); });
    }
  }
}

struct AttentionCase {
  int head_dim;
  int query_heads;
  int group_size;
  int group_offset;
  bool norm;
};

// Stores a sequence's KV in pages that start out as NaN, and attends from some of its positions.
class AttentionRun {
 public:
  static constexpr int tokens = 270;

  AttentionRun(const AttentionCase& shape, Dtype dtype)
      : shape_(shape),
        cache_{.dtype = dtype,
               .heads = divide_up(shape.query_heads + shape.group_offset, shape.group_size),
               .head_width = padded(shape.head_dim)},
        queries_(heads_table(shape.query_heads)),
        keys_(heads_table(cache_.heads)),
        values_(heads_table(cache_.heads)) {
    cache_.page_stride = cache_.matrix_bytes() * 2 * cache_.heads + 64;
    pool_.assign(cache_.page_stride * pages_.size(), std::byte{0xff});
  }

  // The queries, then everything in the pool that was written.
  std::vector<float> store(Device& device) {
    cache_.data = pool_.data();
    std::vector<KvSlot> slots;
    for (int token = 0; token < tokens; ++token)
      slots.push_back({pages_[token / page_tokens], token % page_tokens});
    const Norm norm{shape_.norm ? norm_weight_.data() : nullptr, shape_.head_dim, 1e-6F};
    device.rotate_and_store({queries_.view(), keys_.view(), values_.view(), norm, norm, shape_.head_dim,
                             rotations_.data(), slots.data(), cache_});
    std::vector<float> results = queries_.values;
    for (std::size_t offset = 0; offset < pool_.size(); offset += element_bytes(cache_.dtype)) {
      const float value = load_element(cache_.dtype, &pool_[offset]);
      results.push_back(std::isnan(value) ? 12345 : value);
    }
    return results;
  }

  std::vector<float> attend(Device& device) {
    const std::array blocks{QueryBlock{0, 16, 0},   QueryBlock{16, 1, 31},  QueryBlock{17, 2, 63},
                            QueryBlock{19, 9, 123}, QueryBlock{28, 1, 256}, QueryBlock{29, 5, tokens - 5}};
    Table output(34, queries_.width);
    device.attention({queries_.view(), cache_, shape_.group_size, shape_.group_offset, 0.7F, blocks.data(),
                      blocks.size(), pages_.data(), output.view()});
    return output.values;
  }

 private:
  Table heads_table(int heads) const {
    Table table(tokens, heads * cache_.head_width, 2);
    for (std::size_t index = 0; index < table.values.size(); ++index) {
      if (static_cast<int>(index % cache_.head_width) >= shape_.head_dim) table.values[index] = 0;
    }
    return table;
  }

  AttentionCase shape_;
  PagedKv cache_;
  Table queries_;
  Table keys_;
  Table values_;
  std::vector<std::int32_t> pages_{4, 8, 0, 2, 7, 1, 6, 3, 5};
  std::vector<std::byte> pool_;
  std::vector<float> norm_weight_ = random_floats(cache_.head_width);
  std::vector<float> rotations_ = random_floats(std::size_t{tokens} * shape_.head_dim);
};

TEST_CASE("rotation, the store into pages, and attention") {
  for (const AttentionCase& shape : {AttentionCase{6, 1, 1, 0, true}, AttentionCase{64, 5, 3, 1, false},
                                     AttentionCase{80, 8, 7, 0, true}, AttentionCase{128, 2, 4, 3, false}}) {
    for (const Dtype dtype : {Dtype::f32, Dtype::bf16}) {
      INFO("head size ", shape.head_dim, ", type ", static_cast<int>(dtype));
      const AttentionRun fresh(shape, dtype);
      AttentionRun stored = fresh;
      const std::vector<float> expected_store = stored.store(reference_device());
      const std::vector<float> expected = stored.attend(reference_device());
      for_each_cpu_device([&](Device& device) {
        // After a norm, a key may round to the neighbouring bf16.
        const double tolerance = !shape.norm ? 0 : dtype == Dtype::bf16 ? 0x1p-7 : 2e-6;
        check_close(AttentionRun(fresh).store(device), expected_store, tolerance);
        check_close(stored.attend(device), expected, sum_tolerance);
      });
    }
  }
}

}  // namespace
}  // namespace baton::kernels::testing
