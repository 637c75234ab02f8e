// An input is an index, which may be empty, and then shards, with a form feed after each. The shards are
// named a, b and so on. One that starts with `{` has its header on the first line, and gets the right length.
#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>

#include "model/weights/checkpoint.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/model/text/scratch_folder.hpp"

namespace baton::fuzz {
namespace {

using model::Stored;
using nlohmann::json;
using Files = std::map<std::string, std::string>;

constexpr const char* single_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";

std::string with_length(std::string_view shard) {
  if (!shard.starts_with('{')) return std::string(shard);
  const std::string_view header = take_until(shard, "\n");
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(header).append(shard);
}

Files files_of(std::string_view input) {
  const std::string_view index = take_until(input, "\f");
  if (index.empty()) return {{single_name, with_length(input)}};
  Files files{{index_name, std::string(index)}};
  for (const char* name : {"a", "b", "c"}) {
    if (!input.empty()) files[name] = with_length(take_until(input, "\f"));
  }
  return files;
}

// A double cannot overflow, and is exact at the size of any file.
double bytes_needed(const std::vector<std::uint64_t>& shape, Stored type) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  auto bytes = static_cast<double>(model::stored_bytes(type));
  for (const std::uint64_t extent : shape) bytes *= static_cast<double>(extent);
  return bytes;
}

void check_tensor(const model::Checkpoint& checkpoint, const std::string& name, const json& entry,
                  std::string_view data) {
  const auto begin = entry.at("data_offsets").at(0).get<std::uint64_t>();
  const auto end = entry.at("data_offsets").at(1).get<std::uint64_t>();
  require(begin <= end && end <= data.size(), "every tensor lies inside its file");

  const model::WantedTensor wanted{.name = name,
                                   .shape = entry.at("shape").get<std::vector<std::uint64_t>>(),
                                   .types = {Stored::f32, Stored::bf16, Stored::f16, Stored::e4m3,
                                             Stored::e8m0, Stored::i8, Stored::i32, Stored::i64}};
  model::Checkpoint::Tensor tensor;
  try {
    tensor = checkpoint.find(wanted);
  } catch (const std::runtime_error& error) {
    return require(mentions(error, name.c_str()) && !mentions(error, "is missing"),
                   "a refusal names its tensor");
  }
  std::string bytes(end - begin, '\0');
  require(bytes_needed(wanted.shape, tensor.type) == static_cast<double>(bytes.size()),
          "a tensor has the bytes that its shape needs");
  checkpoint.read(tensor, 0, std::as_writable_bytes(std::span(bytes)));
  require(bytes == data.substr(begin, end - begin), "a tensor reads as it is in the file");
}

void check_shard(const model::Checkpoint& checkpoint, std::string_view shard) {
  std::uint64_t length = 0;
  require(shard.size() >= sizeof length, "a shard has a header's length");
  std::memcpy(&length, shard.data(), sizeof length);
  shard.remove_prefix(sizeof length);
  require(length <= shard.size(), "the header lies inside its file");
  const json header = json::parse(shard.substr(0, length));
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") check_tensor(checkpoint, name, entry, shard.substr(length));
  }
}

Verdict check_safetensors(std::string_view input) {
  const Files files = files_of(input);
  const model::ScratchFolder folder;
  for (const auto& [name, bytes] : files) folder.write(name, bytes);
  std::optional<model::Checkpoint> checkpoint;
  try {
    checkpoint.emplace(folder.path());
  } catch (const std::runtime_error& error) {
    require(mentions(error, folder.path().string()), "a refusal names its file");
    return Verdict::refused;
  }
  if (files.contains(single_name)) {
    check_shard(*checkpoint, files.at(single_name));
    return Verdict::accepted;
  }
  const json index = json::parse(std::string_view(files.at(index_name)));
  for (const json& name : index.at("weight_map")) {
    const auto shard = files.find(name.get<std::string>());
    require(shard != files.end(), "an index names only files in its folder");
    check_shard(*checkpoint, shard->second);
  }
  return Verdict::accepted;
}

}  // namespace

Target safetensors_target() {
  const std::string first = R"({"__metadata__":{"format":"pt"},)"
                            R"("w":{"dtype":"BF16","shape":[2,3],"data_offsets":[0,12]},)"
                            R"("x":{"dtype":"F32","shape":[],"data_offsets":[12,16]}})"
                            "\n0123456789abcdef";
  const std::string second = R"({"y":{"dtype":"I64","shape":[0,4],"data_offsets":[0,0]},)"
                             R"("z":{"dtype":"F8_E4M3","shape":[4,2],"data_offsets":[0,8]}}  )"
                             "\nghijklmn";
  const std::string index = R"({"metadata":{},"weight_map":{"w":"a","x":"a","y":"b","z":"b"}})";
  const std::string overflowing =
      R"({"w":{"dtype":"F32","shape":[4611686018427387904],"data_offsets":[0,0]}})";
  return {
      .check = check_safetensors,
      .seeds = {"\f" + first, "\f" + with_length(second), index + "\f" + first + "\f" + second},
      .words = words_of(R"("dtype": "shape": "data_offsets": "__metadata__" "weight_map": F32 BF16 F16 )"
                        R"(F8_E8M0 I8 I32 U8 null true [] {} [[[[[[[[ ../ / \u0000 \ud800 é -1 0.5 1e999 )"
                        R"(,0 ,1 4294967296, 4611686018427387904 9223372036854775808 18446744073709551615 )"
                        "version \xEF\xBB\xBF \f \n"),
      .findings = {"\f" + overflowing, R"({"weight_map":{"w":"a\u0000b"}})" + ("\f" + first)}};
}

}  // namespace baton::fuzz
