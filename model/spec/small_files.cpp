// In the memfd, each file is a CopyHeader, then its path, then its content.
#include "model/spec/small_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>
#include <fstream>
#include <map>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "model/spec/descriptor.hpp"

namespace baton::model {
namespace {

namespace fs = std::filesystem;

struct CopyHeader {
  std::size_t path_bytes = 0;
  std::size_t content_bytes = 0;
  std::size_t exists = 0;
};

struct Copies {
  struct Place {
    off_t offset = 0;
    CopyHeader header;
  };

  int descriptor = -1;
  std::map<std::string, Place> places;

  std::string read(off_t offset, std::size_t bytes) const {
    std::string text(bytes, '\0');
    if (pread(descriptor, text.data(), bytes, offset) == std::ssize(text)) return text;
    throw std::runtime_error("cannot read the node's copy of the model's files");
  }

  const Place& place_of(const fs::path& file) const {
    const auto found = places.find(file.string());
    if (found == places.end())
      throw std::logic_error(file.string() + " is not among the model's copied files");
    return found->second;
  }
};

std::optional<Copies>& copies_in_use() {
  static std::optional<Copies> copies;
  return copies;
}

[[noreturn]] void refuse_to_read(const fs::path& file, std::error_code error) {
  throw std::runtime_error(fmt::format("cannot read {}: {}", file.string(), error.message()));
}

std::string read_from_disk(const fs::path& file) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(file, error);
  if (error) refuse_to_read(file, error);
  if (size > max_small_file_bytes) {
    throw std::runtime_error(fmt::format("{}: larger than {} bytes", file.string(), max_small_file_bytes));
  }
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse_to_read(file, {errno, std::generic_category()});
  std::string text(size, '\0');
  if (!stream.read(text.data(), std::ssize(text))) refuse_to_read(file, make_error_code(std::errc::io_error));
  return text;
}

void check_copying(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot copy the model's files");
}

void append_to(const Descriptor& memory, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(memory.get(), bytes.data(), bytes.size());
    check_copying(written > 0);
    bytes.remove_prefix(written);
  }
}

}  // namespace

bool has_small_file(const fs::path& file) {
  const std::optional<Copies>& copies = copies_in_use();
  return copies ? copies->place_of(file).header.exists != 0 : fs::exists(file);
}

std::string read_small_file(const fs::path& file) {
  const std::optional<Copies>& copies = copies_in_use();
  if (!copies) return read_from_disk(file);
  const Copies::Place& place = copies->place_of(file);
  if (place.header.exists == 0) refuse_to_read(file, make_error_code(std::errc::no_such_file_or_directory));
  return copies->read(place.offset, place.header.content_bytes);
}

int copy_small_files(const std::vector<fs::path>& files) {
  Descriptor memory(memfd_create("baton-model-files", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  check_copying(memory.get() >= 0);
  for (const fs::path& file : files) {
    const bool exists = fs::exists(file);
    const std::string content = exists ? read_from_disk(file) : "";
    const CopyHeader header{file.native().size(), content.size(), exists ? 1U : 0U};
    append_to(memory, {reinterpret_cast<const char*>(&header), sizeof header});
    append_to(memory, file.native());
    append_to(memory, content);
  }
  check_copying(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0);
  return memory.release();
}

void use_copies_of_small_files(int descriptor) {
  Copies copies{.descriptor = descriptor};
  CopyHeader header;
  for (off_t offset = 0; pread(descriptor, &header, sizeof header, offset) == sizeof header;) {
    const auto content = static_cast<off_t>(offset + sizeof header + header.path_bytes);
    copies.places[copies.read(offset + off_t{sizeof header}, header.path_bytes)] = {content, header};
    offset = content + static_cast<off_t>(header.content_bytes);
  }
  copies_in_use() = std::move(copies);
}

}  // namespace baton::model
