#include "model/weights.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <type_traits>

#include "model/checkpoint.hpp"
#include "model/dummy_tensors.hpp"

namespace baton::model {
namespace {

using kernels::Dtype;
using kernels::element_bytes;
using kernels::Matrix;

static_assert(std::is_trivially_copyable_v<Spec>);

// Rows read at a time: few system calls, and still in cache when they are packed.
constexpr int rows_per_read = 64;
// More threads than this gain nothing: the disk or the memory is the limit.
constexpr unsigned max_packing_threads = 8;

constexpr int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;

TensorSource::Tensor find_tensor(const TensorSource& checkpoint, const MatrixSource& source) {
  return checkpoint.find(source.tensor, {static_cast<std::uint64_t>(source.rows.size),
                                         static_cast<std::uint64_t>(source.columns.size)});
}

// The matrices' own type, or f32, which holds every value, when they are of several.
Dtype matrix_dtype(const TensorSource& checkpoint, const WeightLayout& layout) {
  Dtype dtype = find_tensor(checkpoint, layout.matrix_sources.front()).dtype;
  for (const MatrixSource& source : layout.matrix_sources) {
    if (find_tensor(checkpoint, source).dtype != dtype) dtype = Dtype::f32;
  }
  return dtype;
}

// Copies one row of a tensor to its padded places, in the packed type.
void spread(const Axis& axis, Dtype from, const std::byte* elements, Dtype to, std::byte* target) {
  const std::size_t from_bytes = element_bytes(from);
  const std::size_t to_bytes = element_bytes(to);
  const int step = from == to ? axis.run : 1;
  for (int index = 0; index < axis.size; index += step) {
    const std::byte* element = elements + index * from_bytes;
    std::byte* place = target + axis.packed_index(index) * to_bytes;
    if (from == to) {
      std::memcpy(place, element, std::min(step, axis.size - index) * to_bytes);
    } else {
      kernels::store_element(to, kernels::load_element(from, element), place);
    }
  }
}

void pack_vector(const TensorSource& checkpoint, const VectorSource& source, std::byte* image) {
  const auto tensor = checkpoint.find(source.tensor, {static_cast<std::uint64_t>(source.axis.size)});
  std::vector<std::byte> elements(source.axis.size * element_bytes(tensor.dtype));
  checkpoint.read(tensor, 0, elements);
  spread(source.axis, tensor.dtype, elements.data(), Dtype::f32, image + source.slot.offset);
}

void pack_matrix(const TensorSource& checkpoint, const MatrixSource& source, Dtype dtype, std::byte* image) {
  const TensorSource::Tensor tensor = find_tensor(checkpoint, source);
  std::byte* storage = image + source.slot.offset;
  const Matrix matrix = Matrix::dense(storage, dtype, source.slot.rows, source.slot.columns);
  const std::size_t row_bytes = source.columns.size * element_bytes(tensor.dtype);
  std::vector<std::byte> rows(rows_per_read * row_bytes);
  std::vector<std::byte> padded_row(matrix.columns * element_bytes(dtype));
  for (int first = 0; first < source.rows.size; first += rows_per_read) {
    const int count = std::min(rows_per_read, source.rows.size - first);
    checkpoint.read(tensor, first * row_bytes, std::span(rows).first(count * row_bytes));
    for (int row = 0; row < count; ++row) {
      spread(source.columns, tensor.dtype, &rows[row * row_bytes], dtype, padded_row.data());
      kernels::pack_row(matrix, storage, source.rows.packed_index(first + row), padded_row);
    }
  }
}

void fill_image(int fd, const TensorSource& checkpoint, const Spec& spec) {
  const WeightLayout layout = weight_layout(spec);
  const kernels::Mapping image = kernels::map_for_writing(fd, layout.bytes);
  std::memcpy(image.get(), &spec, sizeof spec);
  for (const VectorSource& source : layout.vector_sources) pack_vector(checkpoint, source, image.get());

  std::atomic<std::size_t> next = 0;
  const auto pack_matrices = [&] {
    for (std::size_t index = next++; index < layout.matrix_sources.size(); index = next++) {
      pack_matrix(checkpoint, layout.matrix_sources[index], spec.weight_dtype, image.get());
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp(std::thread::hardware_concurrency(), 1U, max_packing_threads));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, pack_matrices);
  for (std::future<void>& thread : threads) thread.get();
}

int pack(Spec spec, const TensorSource& checkpoint) {
  spec.weight_dtype = matrix_dtype(checkpoint, weight_layout(spec));

  Descriptor memory(memfd_create("baton-weights", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (memory.get() < 0)
    throw std::system_error(errno, std::generic_category(), "cannot create shared memory");
  fill_image(memory.get(), checkpoint, spec);
  if (fcntl(memory.get(), F_ADD_SEALS, seals) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot seal the packed weights");
  }
  return memory.release();
}

Spec read_packed_spec(int fd) {
  Spec spec;
  const int found_seals = fcntl(fd, F_GET_SEALS);
  if (found_seals < 0 || (found_seals & seals) != seals || pread(fd, &spec, sizeof spec, 0) != sizeof spec) {
    throw std::runtime_error("the descriptor does not hold packed weights");
  }
  return spec;
}

}  // namespace

std::size_t packed_weight_bytes(const Spec& spec) {
  return weight_layout(spec).bytes;
}

int pack_weights(const std::filesystem::path& folder) {
  const Spec spec = read_spec(folder);
  return pack(spec, Checkpoint(folder));
}

int pack_dummy_weights(const Spec& spec) {
  return pack(spec, DummyTensors(spec));
}

Weights::Weights(int fd)
    : spec_(read_packed_spec(fd)),
      layout_(weight_layout(spec_)),
      mapping_(kernels::map_for_reading(fd, layout_.bytes)) {}

// The spec is left out, since its padding is arbitrary.
std::span<const std::byte> Weights::tensor_bytes() const {
  return std::span(mapping_.get(), layout_.bytes).subspan(sizeof(Spec));
}

Matrix Weights::matrix(const MatrixSlot& slot) const {
  return Matrix::dense(mapping_.get() + slot.offset, spec_.weight_dtype, slot.rows, slot.columns);
}

std::span<const float> Weights::vector(const VectorSlot& slot) const {
  return {reinterpret_cast<const float*>(mapping_.get() + slot.offset), static_cast<std::size_t>(slot.size)};
}

}  // namespace baton::model
