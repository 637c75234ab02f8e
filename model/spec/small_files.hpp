// Reads a model's small files: its configs, tokenizer and chat templates.
//
// A node copies them into memory when it starts, and it and its children then read only the copies. So the
// model's folder can be renamed, deleted or overwritten while a cluster serves.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <vector>

namespace baton::model {

// Every file that baton reads in a model's folder, except the weights.
inline constexpr std::array model_file_names{"config.json",
                                             "generation_config.json",
                                             "hf_quant_config.json",
                                             "model.safetensors.index.json",
                                             "tokenizer.json",
                                             "tokenizer_config.json",
                                             "special_tokens_map.json",
                                             "chat_template.jinja",
                                             "additional_chat_templates/tool_use.jinja"};

// The limit of the safetensors format on its header; the other files are far smaller.
inline constexpr std::size_t max_small_file_bytes = 100'000'000;

bool has_small_file(const std::filesystem::path& file);
// Throws std::runtime_error, naming the file.
std::string read_small_file(const std::filesystem::path& file);

// Returns a sealed memfd that holds the files, and notes which files do not exist. The caller owns the
// descriptor, which is close-on-exec.
int copy_small_files(const std::vector<std::filesystem::path>& files);

// From now on this process reads those copies and not the disk, and asking for any other file is a
// std::logic_error. Call it before other threads read a file, and keep the descriptor open.
void use_copies_of_small_files(int descriptor);

}  // namespace baton::model
