// The error of a chat template that cannot be read, or cannot render what it was given.
#pragma once

#include <stdexcept>

namespace baton::model {

class TemplateError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace baton::model
