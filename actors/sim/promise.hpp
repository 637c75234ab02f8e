// How the simulator says that baton did something that it promises never to do.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace baton::sim {

class BrokenPromise : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Values>
void demand(bool kept, fmt::format_string<Values...> complaint, Values&&... values) {
  if (!kept) throw BrokenPromise(fmt::format(complaint, std::forward<Values>(values)...));
}

}  // namespace baton::sim
