#include "actors/cli/verify/haystack.hpp"

#include <fmt/core.h>

#include <array>
#include <random>

#include "actors/cli/verify/verify.hpp"

namespace baton::verify {
namespace {

constexpr const char* filler =
    "The ferry left the harbour before dawn. Fog lay on the fields, and the road was empty. A baker opened "
    "his "
    "shutters. By noon the wind had turned, and the boats came home early.";

constexpr std::array<const char*, most_facts> rooms{
    "library", "cellar",  "kitchen", "attic",    "garden", "stable",  "tower",  "chapel",
    "gallery", "laundry", "office",  "workshop", "pantry", "nursery", "garage", "studio"};

}  // namespace

Haystack make_haystack(int paragraphs, int facts, std::uint32_t seed) {
  std::mt19937 random(seed);
  Haystack haystack{"Somewhere in these notes is the code for each room. Remember them.\n"};
  const auto draw_code = [&] { return std::to_string(100'000 + random() % 900'000); };
  int written = 0;
  const auto fill_to = [&](int end) {
    for (; written < end; ++written) {
      haystack.text +=
          fmt::format("{} The code for locker {} is {}.\n", filler, 100 + written % 900, draw_code());
    }
  };
  for (int index = 0; index < facts; ++index) {
    fill_to(paragraphs * (2 * index + 1) / (2 * facts));
    const std::string start = fmt::format("The code for the {} is", rooms.at(index));
    const std::string code = draw_code();
    haystack.text += fmt::format("{} {}.\n", start, code);
    haystack.facts.push_back(
        {fmt::format("\nQuestion: What is the code for the {}?\nAnswer: {}", rooms.at(index), start), code});
  }
  fill_to(paragraphs);
  return haystack;
}

}  // namespace baton::verify
