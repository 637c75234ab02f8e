// Typed access to the fields of a request's JSON objects, with errors that name the field.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "actors/front/gateway/http/json_text.hpp"

namespace baton::http {

// A field that is null counts as absent. A field of the wrong type, or out of range, throws ApiError.
class Fields {
 public:
  // `path` is the object's place in the body, such as "messages[2]", and is empty for the body itself.
  explicit Fields(const Json& object, std::string path = {});

  const Json* find(const std::string& key) const;
  std::optional<bool> boolean(const std::string& key) const;
  std::optional<int> integer(const std::string& key, int lowest, int highest) const;
  std::optional<float> number(const std::string& key, float lowest, float highest) const;
  std::optional<std::string_view> text(const std::string& key) const;
  std::string_view required_text(const std::string& key) const;
  std::optional<Fields> object(const std::string& key) const;
  Fields required_object(const std::string& key) const;
  const Json* list(const std::string& key, std::size_t most_items = SIZE_MAX) const;
  // The items of a list of objects. Empty if the list is absent.
  std::vector<Fields> objects(const std::string& key, std::size_t most_items = SIZE_MAX) const;

  const Json& json() const { return object_; }
  const std::string& path() const { return path_; }
  std::string path_of(const std::string& key) const;

 private:
  const Json& object_;
  std::string path_;
};

// `table` has each field that baton does not support, with a list of the values that are accepted because
// they change nothing. Throws ApiError for the first such field that has another value.
void refuse_unless_neutral(const Json& table, const Fields& fields);

// Nullopt unless the value is a whole number in the range. 16.0 counts as whole.
std::optional<int> as_integer(const Json& value, int lowest, int highest);

}  // namespace baton::http
