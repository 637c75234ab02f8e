// Writes down the log, and in brief each message of some types with the actor that gets it.
#pragma once

#include <map>
#include <set>
#include <string>

#include "actors/sim/world.hpp"

namespace baton::sim {

class Transcript final : public Observer {
 public:
  explicit Transcript(World& world) { world.observe(*this); }

  void show(std::set<std::string> types) { shown_ = std::move(types); }
  void add_line(const std::string& line) { text_ += line + "\n"; }
  std::string take() { return std::exchange(text_, {}); }

  // How many messages of this type have been handled, shown or not.
  int count(const std::string& type) { return counts_[type]; }

 private:
  void on_message(const msg::Address& from, const msg::Address& to, const Message& message) override;
  void on_log(const msg::Address& actor, std::string_view line) override;

  std::set<std::string> shown_;
  std::map<std::string, int> counts_;
  std::string text_;
};

}  // namespace baton::sim
