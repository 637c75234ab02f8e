#include "actors/import/leftovers.hpp"

#include <fmt/format.h>

#include <set>

#include "actors/import/reasons.hpp"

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

}  // namespace

Leftovers leftovers_of(const std::vector<Process>& processes) {
  std::map<Verdict, std::map<Reason, Holders>> sections;
  for (const Process& process : processes) {
    for (const Setting& setting : process.settings) {
      if (setting.is_taken && setting.remark.empty()) continue;
      const Reason reason = reason_for(setting);
      sections[reason.verdict][reason][excerpt(setting.shown())].insert(process.role);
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
