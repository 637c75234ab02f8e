// The tensors of a folder's safetensors files, one or sharded. The files are untrusted: whatever is wrong
// with them is a std::runtime_error that names the file or the tensor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/ops/dtype.hpp"
#include "model/spec/descriptor.hpp"

namespace baton::model {

// The types of safetensors that models use. An `i8` or a `u8` may hold two E2M1.
enum class Stored : std::uint8_t { f32, bf16, f16, e4m3, e8m0, i8, i32, i64, u8 };

std::size_t stored_bytes(Stored type);
// Only for f32, bf16 and f16.
kernels::Dtype dtype_of(Stored type);
// For any type but i8 and u8.
float load_stored(Stored type, const std::byte* element);
// Whether none of the elements is a NaN or an infinity.
bool are_finite(Stored type, std::span<const std::byte> elements);

struct WantedTensor {
  std::string name;
  std::vector<std::uint64_t> shape;
  std::vector<Stored> types;       // Any of these is accepted. The first is what published checkpoints use.
  bool ignores_unit_axes = false;  // Then [], [1] and [1, 1] are one shape.

  std::uint64_t elements() const;
};

class TensorSource {
 public:
  struct Tensor {
    Stored type = Stored::f32;
    std::size_t file = 0;
    std::uint64_t offset = 0;  // In the file.
  };

  virtual ~TensorSource() = default;

  virtual Tensor find(const WantedTensor& wanted) const = 0;

  // Fills `bytes` from `offset` in the tensor. Safe from any thread.
  virtual void read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const = 0;
};

class Checkpoint final : public TensorSource {
 public:
  explicit Checkpoint(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }
  bool has(const std::string& tensor) const { return entries_.contains(tensor); }
  // Nothing if the tensor is missing, or has a type that no model uses.
  std::optional<Stored> type_of(const std::string& tensor) const;
  std::vector<std::string> names() const;

  Tensor find(const WantedTensor& wanted) const override;
  void read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const override;

 private:
  struct File {
    std::filesystem::path path;
    Descriptor descriptor;

    void read(std::uint64_t offset, std::span<std::byte> bytes) const;
    [[noreturn]] void refuse(const std::string& why) const;
  };

  struct Entry {
    std::string dtype;
    std::vector<std::uint64_t> shape;
    std::size_t file = 0;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  void add_file(const std::filesystem::path& path);
  static std::string read_header(const File& file, std::uint64_t file_bytes);

  std::filesystem::path folder_;
  std::vector<File> files_;
  std::map<std::string, Entry> entries_;
};

}  // namespace baton::model
