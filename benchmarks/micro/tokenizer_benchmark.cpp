// Times the tokenizer, at three sizes, on texts that could take more than linear time.
// Usage: tokenizer_benchmark MODEL_FOLDER [Google Benchmark's flags]
//
// With --files as its flag, it is baton's side of benchmarks/tokenizer instead. It then reads one request a
// line, `MAX_TOKENS FILE`, encodes the file, writes the ids to FILE.ids, and answers with a line of JSON.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>

#include "model/text/tokenizer/tokenizer.hpp"

namespace {

struct Text {
  const char* name;
  const char* unit;
};

constexpr Text texts[] = {
    {"prose", "It was the 3rd of May, and nobody had come. "},
    {"letter", "e"},
    {"spaces", " "},
    {"line_breaks", "\n"},
    {"spaces_and_breaks", " \n"},
    {"digits", "1"},
    {"punctuation", "="},
    {"han", "你"},
    {"combining_marks", "\u0301\u0323"},
    {"almost_special", "<|im_start<|begin_of_text<｜begin▁of▁sentence"},
};

// The final "x" forces backtracking in any regex that matches the repeated run only at the end of the text.
std::string repeated(const char* unit, std::size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text + "x";
}

double cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

void encode_files(const baton::model::Tokenizer& tokenizer) {
  std::cout << "{}" << std::endl;  // Says that the tokenizer is loaded.
  baton::model::EncodeLimits limits;
  for (std::string path; std::cin >> limits.max_tokens >> std::ws && std::getline(std::cin, path);) {
    std::string text(std::filesystem::file_size(path), '\0');
    std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text));
    const double start = cpu_seconds();
    double asked = start;
    double longest_gap = 0;
    limits.go_on = [&] {
      const double now = cpu_seconds();
      longest_gap = std::max(longest_gap, now - asked);
      asked = now;
      return true;
    };
    const auto tokens = tokenizer.encode_within(text, /*add_special_tokens=*/false, limits);
    limits.go_on();
    std::ofstream ids(path + ".ids", std::ios::binary);
    if (tokens)
      ids.write(reinterpret_cast<const char*>(tokens->data()), std::ssize(*tokens) * sizeof tokens->front());
    ids.close();
    std::cout << R"({"seconds": )" << asked - start << R"(, "longest_gap": )" << longest_gap << "}"
              << std::endl;
  }
}

}  // namespace

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  const bool takes_files = count == 3 && std::string_view(arguments[2]) == "--files";
  if (count != 2 && !takes_files) {
    std::cerr << "usage: tokenizer_benchmark MODEL_FOLDER [--files]\n";
    return 2;
  }
  const baton::model::Tokenizer tokenizer(arguments[1]);
  if (takes_files) {
    encode_files(tokenizer);
    return 0;
  }
  for (const Text& each : texts) {
    const auto encode = [&tokenizer, each](benchmark::State& state) {
      const std::string text = repeated(each.unit, state.range());
      for (auto _ : state) benchmark::DoNotOptimize(tokenizer.encode(text, /*add_special_tokens=*/false));
      state.SetBytesProcessed(state.iterations() * std::ssize(text));
    };
    benchmark::RegisterBenchmark(each.name, encode)->Arg(1 << 16)->Arg(1 << 20)->Arg(1 << 22);
  }
  benchmark::RunSpecifiedBenchmarks();
}
