#include "actors/observe/monitor/exposition.hpp"

#include <fmt/format.h>

#include <cmath>

#include "actors/front/gateway/histogram.hpp"

namespace baton::monitor {
namespace {

std::string escaped(std::string_view value) {
  std::string text;
  for (const char letter : value) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text;
}

std::string sample(std::string_view name, const Labels& labels, double value) {
  std::vector<std::string> pairs;
  for (const auto& [label, text] : labels) pairs.push_back(fmt::format("{}=\"{}\"", label, escaped(text)));
  if (pairs.empty()) return fmt::format("{} {}\n", name, value);
  return fmt::format("{}{{{}}} {}\n", name, fmt::join(pairs, ","), value);
}

// As Prometheus's Python client writes it, such as 1.0. A query names a bucket by this text.
std::string bound_label(double bound) {
  return bound == std::floor(bound) ? fmt::format("{:.1f}", bound) : fmt::to_string(bound);
}

}  // namespace

void Exposition::add(const std::string& name, std::string_view help, double value, const Labels& labels) {
  family(name, help, name.ends_with("_total") ? "counter" : "gauge") += sample(name, labels, value);
}

void Exposition::add(const std::string& name, std::string_view help, const msg::Histogram& histogram,
                     const Labels& labels) {
  std::string& lines = family(name, help, "histogram");
  const auto& bounds = actors::latency_bounds;
  double count = 0;
  for (int bucket = 0; bucket <= std::ssize(bounds); ++bucket) {
    if (!histogram.counts().empty()) count += static_cast<double>(histogram.counts(bucket));
    Labels with_bound = labels;
    with_bound.emplace_back("le", bucket < std::ssize(bounds) ? bound_label(bounds[bucket]) : "+Inf");
    lines += sample(name + "_bucket", with_bound, count);
  }
  lines += sample(name + "_sum", labels, histogram.sum()) + sample(name + "_count", labels, count);
}

std::string Exposition::text() const {
  std::string text;
  for (const auto& [name, lines] : families_) text += lines;
  return text;
}

std::string& Exposition::family(const std::string& name, std::string_view help, std::string_view type) {
  std::string& lines = families_[name];
  if (lines.empty()) lines = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return lines;
}

}  // namespace baton::monitor
