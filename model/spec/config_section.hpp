// Reads checked values from one object of config.json. A key that is null counts as absent, and every refusal
// names its key.
#pragma once

#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace baton::model {

// Far above any real model, and low enough that no size derived from them overflows.
inline constexpr int max_heads = 1 << 10;
inline constexpr int max_width = 1 << 20;
inline constexpr int max_positions = 1 << 28;

class Section {
 public:
  using Keys = std::set<std::string>;

  // `read_keys` collects the keys that are looked for, here and in the sections inside.
  Section(const nlohmann::json& object, std::string prefix, Keys* read_keys = nullptr)
      : object_(object), prefix_(std::move(prefix)), read_keys_(read_keys) {}

  const nlohmann::json* find(const char* key) const;
  // The key as errors name it, with its file and the objects around it.
  std::string path_of(const char* key) const { return prefix_ + key; }
  [[noreturn]] void refuse(const char* key, std::string_view why) const;

  Section section(const char* key) const;
  int whole(const char* key, int least, int most, std::optional<int> fallback = {}) const;
  int count(const char* key, int most, std::optional<int> fallback = {}) const {
    return whole(key, 1, most, fallback);
  }
  double number(const char* key, double fallback) const;
  double positive(const char* key, std::optional<double> fallback = {}) const;
  // transformers reads null as false, so null is refused where the default is true.
  bool flag(const char* key, bool fallback = false) const;
  std::string text(const char* key, const char* fallback) const;
  // The first choice is the default.
  std::string word(const char* key, std::initializer_list<const char*> choices) const;
  // A list with one of the choices for each layer, as indices into the choices. Empty if the key is absent.
  // The list may go on, for MTP (draft) layers.
  std::vector<int> for_layers(const char* key, int layers, std::initializer_list<const char*> choices) const;
  // Refuses the key, unless it is absent or empty.
  void refuse_if_set(const char* key) const;

 private:
  const nlohmann::json& object_;
  std::string prefix_;
  Keys* read_keys_;
};

}  // namespace baton::model
