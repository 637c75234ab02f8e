// The keys of a config file: the table that each belongs in, what it takes and where its value goes.
#pragma once

#include <span>
#include <string_view>

#include "config/config.hpp"
#include "config/value.hpp"

namespace baton::config {

inline constexpr std::size_t largest_file = 64 * 1024;

// What has been read so far. `node`, `tenant`, `group` and `replicas` are those of the table being read.
struct Draft : Config {
  Tenant tenant;
  Group group;
  int replicas = 1;
};

struct Key {
  std::string_view table;
  std::string_view name;
  void (*read)(Draft& draft, const Value& value);
  bool (*is_same)(const Draft& one, const Draft& other);
};

// Whether a config may have several tables of this name, each in double brackets.
inline bool is_repeated(std::string_view table) {
  return table == "group" || table == "node" || table == "tenant";
}

// The keys of one table are next to each other.
std::span<const Key> schema();

}  // namespace baton::config
