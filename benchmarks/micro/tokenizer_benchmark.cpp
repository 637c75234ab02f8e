// Times the tokenizer, at three sizes, on texts that could take more than linear time.
// Usage: tokenizer_benchmark MODEL_FOLDER [Google Benchmark's flags]
#include <benchmark/benchmark.h>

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

}  // namespace

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  if (count != 2) {
    std::cerr << "usage: tokenizer_benchmark MODEL_FOLDER\n";
    return 2;
  }
  const baton::model::Tokenizer tokenizer(arguments[1]);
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
