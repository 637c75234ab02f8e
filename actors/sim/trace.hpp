// Observers that put a run into a number or into words.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "actors/sim/world.hpp"

namespace baton::sim {

// Equal for two runs only if the same messages reached the same actors at the same times.
class Digest final : public Observer {
 public:
  explicit Digest(World& world) : clock_(world.clock()) { world.observe(*this); }

  std::uint64_t value() const { return value_; }

 private:
  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_log(const msg::Address& actor, std::string_view line) override;
  void add(std::string_view bytes);

  Clock& clock_;
  std::uint64_t value_ = 0;
};

// Prints every message and log line to standard output.
class Trace final : public Observer {
 public:
  explicit Trace(World& world) : clock_(world.clock()) { world.observe(*this); }

  void print(std::string_view line) const;

 private:
  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_log(const msg::Address& actor, std::string_view line) override;

  Clock& clock_;
};

}  // namespace baton::sim
