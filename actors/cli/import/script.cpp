#include "actors/cli/import/script.hpp"

#include <algorithm>

namespace baton::sglang {
namespace {

constexpr std::size_t most_readings = 64;

Word host_named_by(const Launch& launch) {
  const Word bound = launch.value_of("--host");
  const bool names_host =
      !has_unknown(bound) && !is_one_of(bound, {"0.0.0.0", "::", "127.0.0.1", "localhost"});
  return launch.surroundings.host.empty() && names_host ? bound : launch.surroundings.host;
}

std::ptrdiff_t unknowns_in(const Launch& launch) {
  return std::ranges::count_if(launch.arguments, has_unknown);
}

// Two such launches are two ways to start one process, as in `if ...; then LAUNCH --tp 4; else LAUNCH --tp
// 8`.
bool is_same_process(const Launch& one, const Launch& other) {
  if (one.role() != other.role()) return false;
  if (one.program == Program::router) return true;
  const bool lacks_host = host_named_by(one).empty() || host_named_by(other).empty();
  const bool shares_host =
      host_named_by(one) == host_named_by(other) || (lacks_host && one.place == other.place);
  return shares_host && one.value_of("--port") == other.value_of("--port") &&
         one.surroundings.ports == other.surroundings.ports &&
         one.surroundings.container_names == other.surroundings.container_names;
}

// A launch under a condition is dropped if a sure launch, or an earlier launch, starts the same process.
std::vector<Launch> without_repeats(const std::vector<Launch>& launches) {
  std::vector<Launch> kept;
  for (const Launch& launch : launches) {
    const auto replaces_it = [&](const Launch& other) {
      return (other.condition.empty() || &other < &launch) && is_same_process(launch, other);
    };
    if (launch.condition.empty() || std::ranges::none_of(launches, replaces_it)) kept.push_back(launch);
  }
  return kept;
}

class Readings {
 public:
  Readings(const Text& script, std::span<const Text> files) : script_(script), files_(files) {}

  Findings read_all(Shell& given) {
    Shell shell = given;
    all_ = read({}, shell);
    plain_ = without_repeats(all_.launches);
    offer(all_, {});
    for (std::size_t index = 0; index < std::min(offers_.size(), most_readings); ++index) {
      read_with(std::vector(offers_[index]), given);
    }
    if (offers_.size() > most_readings) {
      all_.warnings.push_back(script_.place.text() +
                              ": the script has too many conditions to follow them all");
    }
    all_.launches = std::move(plain_);
    all_.launches.insert(all_.launches.end(), chosen_.begin(), chosen_.end());
    if (all_.launches.empty()) given = shell;
    return all_;
  }

 private:
  Findings read(const std::vector<Choice>& assumed, Shell& shell) {
    const Shell at_start = shell;
    Findings findings = Interpreter(files_, assumed, Inputs::mostly_unset, work_).read(script_, shell);
    if (findings.launches.empty()) return findings;
    const auto with_inputs = std::make_shared<std::vector<Launch>>(launches_with_inputs(assumed, at_start));
    for (Launch& launch : findings.launches) launch.with_inputs = with_inputs;
    return findings;
  }

  // None, if the script cannot be followed without its defaults.
  std::vector<Launch> launches_with_inputs(const std::vector<Choice>& assumed, Shell shell) {
    try {
      return Interpreter(files_, assumed, Inputs::given, work_with_inputs_).read(script_, shell).launches;
    } catch (const std::runtime_error&) {
      return {};
    }
  }

  void offer(const Findings& findings, const std::vector<Choice>& assumed) {
    std::vector<Choice> choices = findings.choices;
    for (const Launch& launch : findings.launches) {
      if (!is_unknown(launch.role())) continue;
      choices.push_back({launch.role(), "prefill"});
      choices.push_back({launch.role(), "decode"});
    }
    for (const Choice& choice : choices) {
      // A script's own option, such as --model, only leads to another unknown.
      if (choice.value.starts_with('-') || !offered_.insert(choice).second) continue;
      offers_.push_back(assumed);
      offers_.back().push_back(choice);
    }
  }

  void read_with(const std::vector<Choice>& assumed, Shell shell) {
    const Findings findings = read(assumed, shell);
    offer(findings, assumed);
    all_.files_run.insert(findings.files_run.begin(), findings.files_run.end());
    all_.files_named.insert(findings.files_named.begin(), findings.files_named.end());
    std::vector<Launch> added;
    for (Launch& launch : without_repeats(findings.launches)) {
      if (!is_new(launch)) continue;
      const Choice& choice = assumed.back();
      const bool hides_value = is_secret_name(as_written(choice.unknown));
      launch.condition =
          "when " + excerpt(choice.unknown) + " is " + (hides_value ? "set" : quoted_excerpt(choice.value));
      launch.is_spare = choice.is_spare;
      added.push_back(std::move(launch));
    }
    if (added.empty()) return;
    for (const Launch& launch : added)
      std::erase_if(plain_, [&](const Launch& old) { return improves_on(launch, old); });
    if (chosen_.size() + added.size() > most_launches) {
      script_.place.fail("at most " + std::to_string(most_launches) + " launch commands are read");
    }
    chosen_.insert(chosen_.end(), added.begin(), added.end());
    all_.warnings.insert(all_.warnings.end(), findings.warnings.begin(), findings.warnings.end());
  }

  // Whether the choice has filled in what the plain reading of this command left unknown.
  static bool improves_on(const Launch& launch, const Launch& plain) {
    if (launch.place != plain.place) return false;
    return has_unknown(plain.role()) ||
           (launch.role() == plain.role() && unknowns_in(launch) < unknowns_in(plain));
  }

  bool is_new(const Launch& launch) {
    if (!is_one_of(launch.role(), {"", "null", "prefill", "decode"}) && launch.program != Program::router)
      return false;
    const auto is_variant_of = [&](const Launch& old) {
      return old.place == launch.place && old.role() == launch.role();
    };
    // A choice that only changes the options of a command adds no server.
    const auto has_it_plainly = [&](const Launch& old) {
      const bool is_elsewhere = !host_named_by(old).empty() && !host_named_by(launch).empty() &&
                                host_named_by(old) != host_named_by(launch);
      return !improves_on(launch, old) &&
             (is_same_process(launch, old) || (is_variant_of(old) && !is_elsewhere));
    };
    const auto has_it_by_choice = [&](const Launch& old) {
      return is_same_process(launch, old) || (is_variant_of(old) && unknowns_in(old) < unknowns_in(launch));
    };
    return std::ranges::none_of(plain_, has_it_plainly) && std::ranges::none_of(chosen_, has_it_by_choice);
  }

  const Text& script_;
  std::span<const Text> files_;
  std::size_t work_ = 0;
  std::size_t work_with_inputs_ = 0;
  Findings all_;
  std::vector<Launch> plain_;   // The launches of the reading that assumes nothing.
  std::vector<Launch> chosen_;  // The launches of the other readings.
  std::set<Choice> offered_;
  std::vector<std::vector<Choice>> offers_;  // What each further reading assumes.
};

}  // namespace

Findings read_script(const Text& script, std::span<const Text> files, Shell& given) {
  return Readings(script, files).read_all(given);
}

}  // namespace baton::sglang
