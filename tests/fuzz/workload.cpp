// The load generator's traces. An input is the file.
#include <algorithm>
#include <cmath>

#include "actors/cli/bench/trace.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::fuzz {
namespace {

using bench::Arrival;

bool is_same(const Arrival& left, const Arrival& right) {
  return left.at == right.at && left.prompt_tokens == right.prompt_tokens &&
         left.output_tokens == right.output_tokens && left.blocks == right.blocks;
}

std::string with_windows_line_ends(std::string_view text) {
  std::string changed;
  for (const char byte : text) {
    if (byte == '\n' && !changed.ends_with('\r')) changed += '\r';
    changed += byte;
  }
  return changed;
}

void check_rows(const std::vector<Arrival>& rows) {
  require(!rows.empty() && rows.front().at == 0, "the first request comes at 0");
  require(std::ranges::is_sorted(rows, {}, &Arrival::at), "requests are in order of time");
  for (const Arrival& row : rows) {
    require(std::isfinite(row.at), "every time is a number");
    for (const int tokens : {row.prompt_tokens, row.output_tokens}) {
      require(tokens >= 0 && tokens <= bench::most_tokens, "every length is within the limit");
    }
  }
}

Verdict check_workload(std::string_view input) {
  const model::ScratchFolder folder;
  folder.write("trace", input);
  std::vector<Arrival> rows;
  try {
    rows = bench::read_trace(folder.path() / "trace");
  } catch (const std::runtime_error& error) {
    require(mentions(error, folder.path().string()), "a refusal names its file");
    return Verdict::refused;
  }
  check_rows(rows);
  folder.write("windows", with_windows_line_ends(input));
  require(std::ranges::equal(rows, bench::read_trace(folder.path() / "windows"), is_same),
          "line ends make no difference");
  return Verdict::accepted;
}

}  // namespace

Target workload_target() {
  return {
      .check = check_workload,
      .seeds = {"TIMESTAMP,ContextTokens,GeneratedTokens\n"
                "2023-11-16 18:17:03.97996,48,10\n2023-11-16T18:17:02+01:00,\"31\",8.0\n",
                "\xEF\xBB\xBFTitle\r\nGeneratedTokens;note;timestamp;ContextTokens\r\n1;\"a;b\";0.5;2;\r\n",
                R"({"timestamp": 25, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]})"
                "\n"
                R"({"timestamp": "1e1", "input_length": 7.0, "output_length": 0, "hash_ids": null})"},
      .words = words_of("TIMESTAMP ContextTokens GeneratedTokens \"hash_ids\": \"timestamp\": nan inf -0 "
                        "e308 e-9 18446744073709551616 [[[[[[[[ null Z -23:59 \t \r \n \"\" \xEF\xBB\xBF")};
}

}  // namespace baton::fuzz
