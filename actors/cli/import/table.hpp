// One table of the config that is being written.
#pragma once

#include "actors/cli/import/setting.hpp"
#include "config/value.hpp"

namespace baton::sglang {

class Table {
 public:
  using Content = config::Value::Content;

  explicit Table(std::string name) : name_(std::move(name)) {}

  // The first value for a key stays, and a setting that asks for another value gets a remark. Throws if the
  // key does not accept the value.
  void set(const std::string& key, const Content& value, Setting& origin, const std::string& note = {});
  // Like set(), for a value that can be checked only where the config is loaded.
  void set_unchecked(const std::string& key, const Content& value, Setting& origin,
                     const std::string& note = {});
  // For a value that no single setting gave. Does nothing if the key is set.
  void add(const std::string& key, const Content& value, const std::string& note = {});

  bool has(const std::string& key) const { return find(key) != nullptr; }
  // Empty if it has no keys. `prefix` starts each line.
  std::string text(std::string_view prefix = {}) const;

 private:
  struct Entry {
    std::string key;
    std::string value;
    std::string note;
  };

  const Entry* find(const std::string& key) const;

  std::string name_;
  std::vector<Entry> entries_;
};

}  // namespace baton::sglang
