#include "actors/cli/import/leftovers.hpp"

#include <fmt/format.h>

#include <set>

#include "actors/cli/import/reasons.hpp"

namespace baton::sglang {
namespace {

// The roles of the processes that have a setting, by how it was written.
using Holders = std::map<std::string, std::set<Role>>;

std::string_view heading_of(Verdict verdict) {
  if (verdict == Verdict::differs) return "No counterpart";
  return verdict == Verdict::still_read ? "Read by `baton up` too, from its environment" : "Not needed";
}

std::string lines_of(const Reason& reason, const Holders& holders) {
  std::string lines = fmt::format("# {}\n", reason.text);
  for (const auto& [setting, roles] : holders) {
    std::vector<std::string> names;
    for (const Role role : roles) names.push_back(to_string(role));
    lines += fmt::format("#     {}  ({})\n", setting, fmt::join(names, ", "));
  }
  return lines;
}

// The values of keys and tokens, which a script may also pass in other flags.
Words secrets_of(const std::vector<Process>& processes) {
  std::set<Word> secrets;
  for (const Process& process : processes) {
    for (const Setting& setting : process.settings) {
      if (is_secret_name(setting.name)) secrets.insert(setting.values.begin(), setting.values.end());
    }
  }
  constexpr std::size_t shortest = 4;  // Or `--tp 1` would be hidden for SGLANG_USE_KEY=1.
  std::erase_if(secrets, [](const Word& secret) { return secret.size() < shortest; });
  return {secrets.begin(), secrets.end()};
}

std::string without_secrets(const Setting& setting, const Words& secrets) {
  Word shown = setting.shown().substr(0, 4096);
  const std::size_t name = setting.kind == Setting::Kind::stray ? 0 : setting.written.size();
  for (const Word& secret : secrets) {
    const std::size_t start = shown.find(secret, name);
    if (start != shown.npos) shown = shown.substr(0, start) + "...";
  }
  return excerpt(shown);
}

}  // namespace

Leftovers leftovers_of(const std::vector<Process>& processes) {
  const Words secrets = secrets_of(processes);
  std::map<Verdict, std::map<Reason, Holders>> sections;
  for (const Process& process : processes) {
    for (const Setting& setting : process.settings) {
      if (setting.is_taken && setting.remark.empty()) continue;
      const Reason reason = reason_for(setting);
      sections[reason.verdict][reason][without_secrets(setting, secrets)].insert(process.role);
    }
  }
  Leftovers leftovers;
  for (const auto& [verdict, reasons] : sections) {
    leftovers.comments += fmt::format("\n# ---- {}\n", heading_of(verdict));
    for (const auto& [reason, holders] : reasons) {
      leftovers.comments += lines_of(reason, holders);
      leftovers.count += static_cast<int>(holders.size());
      if (verdict == Verdict::differs) leftovers.differences += static_cast<int>(holders.size());
    }
  }
  return leftovers;
}

}  // namespace baton::sglang
