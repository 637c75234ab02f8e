#include "model/weights/weights.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <future>
#include <set>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <type_traits>

#include "model/weights/checkpoint.hpp"
#include "model/weights/checkpoint_fit.hpp"
#include "model/weights/dummy_tensors.hpp"
#include "model/weights/packing.hpp"

namespace baton::model {
namespace {

static_assert(std::is_trivially_copyable_v<Spec>);

// More threads than this gain nothing: the disk or the memory is the limit.
constexpr unsigned max_packing_threads = 8;

constexpr int seals = F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL;

// If the unquantized matrices have several types, they are packed as f32, which holds every value.
// Checkpoints often keep only their routers in f32, and those must not double the size of all the other
// matrices. A draft head has no say, so that it changes none of the model's bits.
void fit_dtypes(const TensorSource& checkpoint, Spec& spec) {
  std::set<Stored> of_routers;
  std::set<Stored> of_others;
  for (const MatrixSource& source : weight_layout(without_draft_head(spec)).matrix_sources) {
    if (source.follows_spec)
      (source.use == Use::unquantized ? of_routers : of_others).insert(checkpoint.find(source.values).type);
  }
  spec.weight_dtype = of_others.size() == 1 ? dtype_of(*of_others.begin()) : kernels::Dtype::f32;
  spec.has_f32_routers = of_routers != of_others;
}

void fill_image(int fd, const TensorSource& checkpoint, const Spec& spec) {
  const WeightLayout layout = weight_layout(spec);
  // Fails now, and not after minutes of reading.
  for (const WantedTensor& tensor : layout.tensors()) checkpoint.find(tensor);
  const kernels::Mapping image = kernels::map_for_writing(fd, layout.bytes);
  std::memcpy(image.get(), &spec, sizeof spec);
  for (const VectorSource& source : layout.vector_sources) pack_vector(checkpoint, source, image.get());

  std::atomic<std::size_t> next = 0;
  const auto pack_matrices = [&] {
    for (std::size_t index = next++; index < layout.matrix_sources.size(); index = next++) {
      pack_matrix(checkpoint, layout.matrix_sources[index], image.get());
    }
  };
  std::vector<std::future<void>> threads(
      std::clamp(std::thread::hardware_concurrency(), 1U, max_packing_threads));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, pack_matrices);
  for (std::future<void>& thread : threads) thread.get();
}

int pack(Spec spec, const TensorSource& checkpoint) {
  fit_dtypes(checkpoint, spec);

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

int pack_weights(const std::filesystem::path& folder, const Spec& spec) {
  const Checkpoint checkpoint(folder);
  try {
    return pack(fit_to_checkpoint(spec, checkpoint), checkpoint);
  } catch (const std::runtime_error& error) {
    // Other errors already name their file.
    if (!std::string_view(error.what()).starts_with("tensor ")) throw;
    throw std::runtime_error(folder.string() + ": " + error.what());
  }
}

int pack_dummy_weights(const Spec& spec) {
  return pack(spec, DummyTensors(spec));
}

Weights::Weights(int fd)
    : spec_(read_packed_spec(fd)),
      bytes_(packed_weight_bytes(spec_)),
      mapping_(kernels::map_for_reading(fd, bytes_)) {}

// The spec is left out, since its padding is arbitrary.
std::span<const std::byte> Weights::tensor_bytes() const {
  return std::span(mapping_.get(), bytes_).subspan(first_weight_offset - digest_zeros);
}

}  // namespace baton::model
