// libFuzzer's way into the target that BATON_FUZZ_TARGET names. scripts/fuzz builds and runs it.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.hpp"

namespace {

const baton::fuzz::Target& target() {
  static const baton::fuzz::Target instance = baton::fuzz::BATON_FUZZ_TARGET();
  return instance;
}

}  // namespace

// Writes `seeds` and `dictionary` into the current folder, before libFuzzer reads them.
extern "C" int LLVMFuzzerInitialize(int*, char***) {  // NOLINT(readability-identifier-naming)
  std::filesystem::create_directory("seeds");
  int number = 0;
  for (const auto& inputs : {target().seeds, target().findings}) {
    for (const std::string& input : inputs) std::ofstream(fmt::format("seeds/{}", ++number)) << input;
  }

  std::ofstream dictionary("dictionary");
  for (const std::string& word : target().words) {
    dictionary << '"';
    for (const unsigned char byte : word) dictionary << fmt::format("\\x{:02x}", byte);
    dictionary << "\"\n";
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  target().check({reinterpret_cast<const char*>(bytes), size});
  return 0;
}
