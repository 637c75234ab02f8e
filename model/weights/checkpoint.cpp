// A safetensors file is the length of a JSON header in 8 little-endian bytes, the header, and the data.
#include "model/weights/checkpoint.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>
#include <stdexcept>
#include <system_error>

#include "model/spec/json_file.hpp"
#include "model/spec/small_files.hpp"

namespace baton::model {
namespace {

namespace fs = std::filesystem;
using kernels::Dtype;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t length_bytes = 8;
constexpr std::string_view git_lfs_start = "version ";

// In the order of `Stored`.
constexpr std::array stored_names{"F32", "BF16", "F16", "F8_E4M3", "F8_E8M0", "I8", "I32", "I64", "U8"};
constexpr std::array stored_sizes{4, 2, 2, 1, 1, 1, 4, 8, 1};

const char* name_of(Stored type) {
  return stored_names[static_cast<int>(type)];
}

template <class Integer>
float load_integer(const std::byte* element) {
  Integer value = 0;
  std::memcpy(&value, element, sizeof value);
  return static_cast<float>(value);
}

// A name with a NUL is refused, since the system would end the name there.
bool is_file_name(const std::string& name) {
  return name.find('/') == std::string::npos && name.find('\0') == std::string::npos;
}

// On overflow the result saturates, at more bytes than any file has.
std::uint64_t bytes_of(const std::vector<std::uint64_t>& shape, Stored type) {
  std::uint64_t bytes = stored_bytes(type);
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) bytes = std::numeric_limits<std::uint64_t>::max();
  }
  return bytes;
}

std::vector<std::uint64_t> without_unit_axes(std::vector<std::uint64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

std::set<std::string> shard_names(const fs::path& index_file) {
  const json index = read_json_object(index_file);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object()) {
    throw std::runtime_error(fmt::format("{}: weight_map is missing", index_file.string()));
  }
  std::set<std::string> names;
  for (const json& name : *weight_map) {
    if (!name.is_string() || !is_file_name(name.get<std::string>())) {
      throw std::runtime_error(fmt::format("{}: {:.200} is not the name of a file in this folder",
                                           index_file.string(), name.dump()));
    }
    names.insert(name.get<std::string>());
  }
  return names;
}

bool is_list_of_counts(const json& entry, const char* key) {
  const auto list = entry.find(key);
  return list != entry.end() && list->is_array() &&
         std::all_of(list->begin(), list->end(), [](const json& item) { return item.is_number_unsigned(); });
}

bool is_tensor_entry(const json& entry) {
  return is_list_of_counts(entry, "shape") && is_list_of_counts(entry, "data_offsets") &&
         entry["data_offsets"].size() == 2 && entry["data_offsets"][0] <= entry["data_offsets"][1] &&
         entry.contains("dtype") && entry["dtype"].is_string();
}

}  // namespace

std::size_t stored_bytes(Stored type) {
  return stored_sizes[static_cast<int>(type)];
}

Dtype dtype_of(Stored type) {
  if (type == Stored::f32) return Dtype::f32;
  return type == Stored::bf16 ? Dtype::bf16 : Dtype::f16;
}

float load_stored(Stored type, const std::byte* element) {
  if (type == Stored::e4m3) return kernels::load_element(Dtype::fp8, element);
  if (type == Stored::e8m0) return kernels::power_of_two(std::to_integer<std::uint8_t>(*element));
  if (type == Stored::i32) return load_integer<std::int32_t>(element);
  if (type == Stored::i64) return load_integer<std::int64_t>(element);
  return kernels::load_element(dtype_of(type), element);
}

// A value is not finite if all the bits of a mask are set. Adding the mask's lowest bit then carries into the
// sign's place, so one addition tests all the elements of a 64-bit word.
bool are_finite(Stored type, std::span<const std::byte> elements) {
  if (type == Stored::e8m0) return std::ranges::find(elements, std::byte{0xff}) == elements.end();
  if (type >= Stored::i8) return true;
  // In the order of `Stored`. E4M3 has no infinity, and one NaN of each sign.
  constexpr std::array<std::uint64_t, 4> masks{0x7f8000007f800000, 0x7f807f807f807f80, 0x7c007c007c007c00,
                                               0x7f7f7f7f7f7f7f7f};
  const std::uint64_t mask = masks[static_cast<int>(type)];
  const std::uint64_t lowest_bits = mask & ~(mask << 1);
  const std::uint64_t sign_bits = mask + lowest_bits;

  std::uint64_t sums = 0;
  const auto add = [&](std::size_t at, std::size_t bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, &elements[at], bytes);
    sums |= (word & mask) + lowest_bits;
  };
  const std::size_t in_words = elements.size() / sizeof sums * sizeof sums;
  for (std::size_t at = 0; at < in_words; at += sizeof sums) add(at, sizeof sums);
  if (in_words < elements.size()) add(in_words, elements.size() % sizeof sums);
  return (sums & sign_bits) == 0;
}

std::uint64_t WantedTensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

void Checkpoint::File::refuse(const std::string& why) const {
  throw std::runtime_error(fmt::format("{}: {}", path.string(), why));
}

void Checkpoint::File::read(std::uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse(std::generic_category().message(errno));
    if (count == 0) refuse("the file is truncated");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  const fs::path single = folder_ / "model.safetensors";
  const fs::path index = folder_ / "model.safetensors.index.json";
  if (fs::exists(single)) {
    add_file(single);
  } else if (has_small_file(index)) {
    for (const std::string& name : shard_names(index)) add_file(folder_ / name);
  } else {
    throw std::runtime_error(
        fmt::format("{} has neither model.safetensors nor model.safetensors.index.json", folder_.string()));
  }
}

std::optional<Stored> Checkpoint::type_of(const std::string& tensor) const {
  const auto entry = entries_.find(tensor);
  if (entry == entries_.end()) return std::nullopt;
  const auto* name = std::ranges::find(stored_names, entry->second.dtype);
  return name != stored_names.end() ? std::optional(static_cast<Stored>(name - stored_names.begin()))
                                    : std::nullopt;
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) all.push_back(name);
  return all;
}

std::string Checkpoint::read_header(const File& file, std::uint64_t file_bytes) {
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::string_view(reinterpret_cast<const char*>(&length), length_bytes) == git_lfs_start) {
    file.refuse("this is a git-lfs pointer, not the weights; run `git lfs pull`");
  }
  if (length > max_small_file_bytes) file.refuse("not a safetensors file");
  if (length_bytes + length > file_bytes) file.refuse("the file is truncated");
  std::string header(length, '\0');
  file.read(length_bytes, std::as_writable_bytes(std::span(header)));
  return header;
}

void Checkpoint::add_file(const fs::path& path) {
  std::error_code error;
  const std::uint64_t file_bytes = fs::file_size(path, error);
  if (error) throw std::runtime_error(fmt::format("cannot read {}: {}", path.string(), error.message()));
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor.get() < 0)
    throw std::system_error(errno, std::generic_category(), "cannot read " + path.string());
  const File& file = files_.emplace_back(File{path, std::move(descriptor)});

  const std::string text = read_header(file, file_bytes);
  const std::uint64_t data_start = length_bytes + text.size();
  const json header = parse_json_object(text, path);
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::string quoted = fmt::format("{:.200}", json(name).dump());
    if (!is_tensor_entry(entry)) file.refuse(fmt::format("the entry of tensor {} is malformed", quoted));
    const auto begin = entry["data_offsets"][0].get<std::uint64_t>();
    const auto end = entry["data_offsets"][1].get<std::uint64_t>();
    if (end > file_bytes - data_start) {
      file.refuse(fmt::format("the file is truncated: tensor {} ends past its {} bytes", quoted, file_bytes));
    }
    const Entry parsed{entry["dtype"].get<std::string>(), entry["shape"].get<std::vector<std::uint64_t>>(),
                       files_.size() - 1, data_start + begin, end - begin};
    if (!entries_.emplace(name, parsed).second)
      file.refuse(fmt::format("tensor {} is in another shard too", quoted));
  }
}

Checkpoint::Tensor Checkpoint::find(const WantedTensor& wanted) const {
  const auto& [name, shape, types, ignores_unit_axes] = wanted;
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    throw std::runtime_error(fmt::format("{}: tensor {} is missing", folder_.string(), name));
  }
  const Entry& entry = found->second;
  const File& file = files_[entry.file];
  const auto type = std::ranges::find(types, entry.dtype, name_of);
  if (type == types.end()) {
    std::vector<const char*> names(types.size());
    std::ranges::transform(types, names.begin(), name_of);
    file.refuse(fmt::format("tensor {} is {:.50}, but config.json implies {}", name, json(entry.dtype).dump(),
                            fmt::join(names, " or ")));
  }
  if (ignores_unit_axes ? without_unit_axes(entry.shape) != without_unit_axes(shape) : entry.shape != shape) {
    file.refuse(fmt::format("tensor {} has shape [{}], but config.json implies [{}]", name,
                            fmt::join(entry.shape, ", "), fmt::join(shape, ", ")));
  }
  const std::uint64_t bytes = bytes_of(shape, *type);
  if (entry.bytes != bytes) {
    file.refuse(fmt::format("tensor {} has {} bytes, but its shape needs {}", name, entry.bytes, bytes));
  }
  return {*type, entry.file, entry.offset};
}

void Checkpoint::read(const Tensor& tensor, std::uint64_t offset, std::span<std::byte> bytes) const {
  files_[tensor.file].read(tensor.offset + offset, bytes);
}

}  // namespace baton::model
