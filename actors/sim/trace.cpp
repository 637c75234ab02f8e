#include "actors/sim/trace.hpp"

#include <fmt/core.h>

namespace baton::sim {

void Digest::on_message(const msg::Address&, const msg::Address& to, const Message& message) {
  add(to.path());
  add(message.GetDescriptor()->name());
  add(message.SerializeAsString());
}

void Digest::on_log(const msg::Address&, std::string_view line) {
  add(line);
}

void Digest::add(std::string_view bytes) {
  value_ = mix(value_ + clock_.now().count() + std::hash<std::string_view>()(bytes));
}

void Trace::print(std::string_view line) const {
  fmt::print("{:11.6f} {}\n", in_seconds(clock_.now()), line);
}

void Trace::on_message(const msg::Address& from, const msg::Address& to, const Message& message) {
  print(fmt::format("{} -> {}  {} {}", from.path().empty() ? "host" : from.path(), to.path(),
                    message.GetDescriptor()->name(), message.ShortDebugString()));
}

void Trace::on_log(const msg::Address& actor, std::string_view line) {
  print(fmt::format("{} logs: {}", actor.path(), line));
}

}  // namespace baton::sim
