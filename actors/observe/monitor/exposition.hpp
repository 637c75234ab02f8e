// Collects samples in any order, and writes them in Prometheus's text format.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "messages/vitals.pb.h"

namespace baton::monitor {

using Labels = std::vector<std::pair<std::string_view, std::string>>;

class Exposition {
 public:
  // A name that ends in _total is a counter, and any other a gauge.
  void add(const std::string& name, std::string_view help, double value, const Labels& labels = {});
  void add(const std::string& name, std::string_view help, const msg::Histogram& histogram,
           const Labels& labels = {});

  std::string text() const;

 private:
  std::string& family(const std::string& name, std::string_view help, std::string_view type);

  std::map<std::string, std::string> families_;
};

}  // namespace baton::monitor
