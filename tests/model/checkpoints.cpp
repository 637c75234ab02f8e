#include "tests/model/checkpoints.hpp"

#include <doctest/doctest.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "model/config/read_spec.hpp"
#include "model/spec/descriptor.hpp"
#include "model/weights/weight_layout.hpp"

namespace baton::model::testing {

namespace fs = std::filesystem;
using kernels::Dtype;
using nlohmann::json;

fs::path fixture(const std::string& name) {
  const char* elsewhere = std::getenv("BATON_FIXTURES");  // In a bundle.
  return fs::path(elsewhere != nullptr ? elsewhere : BATON_FIXTURES) / name;
}

std::string read_file(const fs::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const fs::path& file, const std::string& bytes) {
  std::ofstream(file, std::ios::binary) << bytes;
}

Tensors read_f32_tensors(const fs::path& file) {
  const std::string bytes = read_file(file);
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof length);
  const json header = json::parse(bytes.substr(sizeof length, length));
  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__" || (entry["dtype"] != "F32" && entry["dtype"] != "BF16")) continue;
    const Dtype dtype = entry["dtype"] == "F32" ? Dtype::f32 : Dtype::bf16;
    const std::size_t begin = entry["data_offsets"][0];
    const std::size_t end = entry["data_offsets"][1];
    TestTensor& tensor = tensors[name];
    entry["shape"].get_to(tensor.shape);
    tensor.values.resize((end - begin) / kernels::element_bytes(dtype));
    kernels::load_elements(dtype, reinterpret_cast<const std::byte*>(&bytes[sizeof length + length + begin]),
                           tensor.values);
  }
  return tensors;
}

void write_safetensors(const fs::path& file, const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  write_file(file, std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data);
}

void write_tensors(const fs::path& file, const Tensors& tensors) {
  const std::map<Dtype, std::string> names{{Dtype::f32, "F32"}, {Dtype::bf16, "BF16"}, {Dtype::f16, "F16"}};
  json header;
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t begin = data.size();
    const std::size_t size = kernels::element_bytes(tensor.dtype);
    data.resize(begin + tensor.values.size() * size);
    for (std::size_t index = 0; index < tensor.values.size(); ++index) {
      kernels::store_element(tensor.dtype, tensor.values[index],
                             reinterpret_cast<std::byte*>(&data[begin + index * size]));
    }
    data += tensor.raw_bytes;
    header[name] = {{"dtype", tensor.raw_type.empty() ? names.at(tensor.dtype) : tensor.raw_type},
                    {"shape", tensor.shape},
                    {"data_offsets", {begin, data.size()}}};
  }
  write_safetensors(file, header.dump(), data);
}

FixtureCopy::FixtureCopy(const std::string& name) {
  std::string pattern = fs::temp_directory_path() / "baton modèle XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
  path_ = pattern;
  fs::copy(fixture(name), path_);
}

FixtureCopy::~FixtureCopy() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void FixtureCopy::patch_config(const std::string& patch) const {
  json config = json::parse(read_file(path_ / "config.json"));
  config.merge_patch(json::parse(patch));
  write_file(path_ / "config.json", config.dump());
}

void FixtureCopy::randomize_weights(Dtype dtype) const {
  std::mt19937 random(1);
  Tensors tensors;
  const auto add = [&](const std::string& name, const std::vector<std::size_t>& shape, float mean,
                       float spread) {
    TestTensor& tensor = tensors[name];
    tensor = {shape, std::vector<float>(shape.size() == 2 ? shape[0] * shape[1] : shape[0]), dtype};
    for (float& value : tensor.values)
      value = std::uniform_real_distribution(mean - spread, mean + spread)(random);
  };
  const WeightLayout layout = weight_layout(read_spec(path_));
  for (const MatrixSource& source : layout.matrix_sources) {
    const std::size_t rows = source.rows.size;
    const std::size_t columns = source.columns.size;
    add(source.values.name, {rows, columns}, 0, 2 / std::sqrt(static_cast<float>(columns)));
  }
  for (const VectorSource& source : layout.vector_sources) {
    add(source.values.name, source.values.shape, source.values.name.ends_with("bias") ? 0 : 1, 0.3F);
  }
  write_tensors(path_ / "model.safetensors", tensors);
}

Weights load_weights(const fs::path& folder, Quantization quantization) {
  Spec spec = read_spec(folder);
  spec.quantization = quantization;
  const Descriptor packed(pack_weights(folder, spec));
  return Weights(packed.get());
}

void check_refused(const FixtureCopy& folder, const std::string& expected) {
  std::string message;
  try {
    load_weights(folder.path());
  } catch (const std::runtime_error& error) {
    message = error.what();
  }
  INFO(message);
  CAPTURE(expected);
  CHECK(message.find(expected) != std::string::npos);
  CHECK(message.find(folder.path().string()) != std::string::npos);
}

Golden read_golden(const std::string& name) {
  const json recorded = json::parse(read_file(fixture(name) / "golden.json"));
  Golden golden{recorded["prompt"],
                read_f32_tensors(fixture(name) / "golden.safetensors").at("logits").values};
  for (const json& token : recorded["tokens"]) golden.tokens.push_back(token);
  return golden;
}

std::vector<Token> random_tokens(int count, int vocab_size, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocab_size);
  return tokens;
}

}  // namespace baton::model::testing
