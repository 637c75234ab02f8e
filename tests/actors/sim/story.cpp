#include "tests/actors/sim/story.hpp"

#include <fmt/core.h>

#include <sstream>
#include <stdexcept>

#include "actors/protocol/capabilities.hpp"

namespace baton::sim {

namespace {

std::string in_addresses(const std::string& node) {
  return node == "a" ? "" : node;
}

}  // namespace

struct Story::Command {
  explicit Command(const std::string& line) {
    std::istringstream stream(line);
    stream >> verb;
    for (std::string word; stream >> word;) {
      if (const auto equals = word.find('='); equals != std::string::npos) {
        numbers[word.substr(0, equals)] = std::stoi(word.substr(equals + 1));
      } else {
        words.push_back(word);
      }
    }
  }

  int number(const std::string& key, int otherwise) const {
    return numbers.contains(key) ? numbers.at(key) : otherwise;
  }
  std::chrono::milliseconds time(const std::string& key = "ms") const { return number(key, 0) * 1ms; }

  std::string verb;
  std::vector<std::string> words;
  std::map<std::string, int> numbers;
};

std::string Story::play(const std::string& line) {
  const Command command(line);
  if (command.verb == "state") {
    scenario_.model.state_pages = command.numbers.at("pages");
  } else if (command.verb == "drafter") {
    scenario_.model.draft_accuracy = command.numbers.at("percent") / 100.0;
    scenario_.model.reads_next_token = command.numbers.contains("mtp");
  } else if (command.verb == "group") {
    add_group(command);
  } else if (command.verb == "hicache") {
    scenario_.add_tiers(command.numbers.at("pages"), command.number("storage", 0));
    if (!command.words.empty()) scenario_.config.hicache.write_policy = command.words.front();
  } else if (command.verb == "front") {
    scenario_.add_front(command.words.at(0));
  } else if (command.verb == "etcd") {
    scenario_.config.cluster.etcd = {"simulated"};
  } else if (command.verb == "start") {
    start(command);
  } else if (command.verb == "show") {
    transcript_.value().show({command.words.begin(), command.words.end()});
  } else if (command.verb == "submit") {
    submit(command);
  } else if (command.verb == "flood") {
    flood(command);
  } else if (command.verb == "follow") {
    follow(command);
  } else if (command.verb == "flush") {
    flush(command);
  } else if (command.verb == "hang_up") {
    clients_.at(command.words.at(0))->hang_up();
  } else if (command.verb == "pause" || command.verb == "resume") {
    clients_.at(command.words.at(0))->set_paused(command.verb == "pause");
  } else if (command.verb == "why") {
    why();
  } else if (command.verb == "run") {
    run(command);
  } else if (command.verb == "node") {
    strike_node(command);
  } else if (command.verb == "audit") {
    audit();
  } else if (command.verb == "settle") {
    settle();
  } else {
    strike(command);
  }
  return transcript_ ? transcript_->take() : "";
}

void Story::add_group(const Command& command) {
  const std::map<std::string, msg::Role> roles = {
      {"prefill", msg::ROLE_PREFILL}, {"decode", msg::ROLE_DECODE}, {"mixed", msg::ROLE_MIXED}};
  msg::GroupShape& group = scenario_.add_group(roles.at(command.words.at(0)), command.number("tp", 1),
                                               command.number("pages", 24));
  group.set_max_sequences(command.number("sequences", 16));
  group.set_max_draft_tokens(command.number("drafts", 0));
  group.set_max_verified_tokens(command.number("verified", 64));
  if (command.numbers.contains("other_numerics")) group.set_numerics_id(ToyModel::other_numerics);
  if (command.numbers.contains("ucx")) *group.mutable_capabilities() = own_capabilities("ucx");
  if (command.numbers.contains("old_grammar"))
    std::ranges::replace(*group.mutable_capabilities(), grammar_capability(), std::string("grammar/0"));
  if (command.numbers.contains("shared_core")) group.mutable_processors()->set_cores("\x01");
  if (command.words.size() > 1) scenario_.place(group, command.words.back());
}

void Story::start(const Command& command) {
  config::Recovery& recovery = scenario_.config.recovery;
  scenario_.on_gpus = command.numbers.contains("gpus");
  recovery.max_restarts = command.number("max_restarts", recovery.max_restarts);
  if (command.numbers.contains("max_wait_ms"))
    scenario_.config.admission.max_wait = command.time("max_wait_ms");
  if (command.numbers.contains("max_token_gap_ms"))
    scenario_.config.admission.max_token_gap = command.time("max_token_gap_ms");
  scenario_.config.cluster.credit_window = command.number("credit", scenario_.config.cluster.credit_window);
  recovery.recheck_share = command.number("rechecks", 0);
  scenario_.front_lag = command.time("front_lag_ms");
  simulation_.emplace(scenario_, 1, Timing::even).run_until_whole();
  transcript_.emplace(simulation().world());
}

void Story::submit(const Command& command) {
  const std::string& name = command.words.at(0);
  http::Generation request = plain_request(name, command.numbers.at("prompt"), command.numbers.at("new"),
                                           simulation().world().random());
  if (const int topic = command.number("topic", 0))
    start_with_topic(request, topic, command.number("common", command.numbers.at("prompt")));
  request.priority = command.number("priority", 0);
  if (command.numbers.contains("deadline_ms")) request.deadline = command.time("deadline_ms");
  if (command.numbers.contains("poison")) request.prompt.front() = ToyModel::poison_for_decode;
  if (command.numbers.contains("grammar")) request.logits_options.grammar = "any";
  request.is_extra = command.numbers.contains("extra");
  ask(std::move(request),
      {.preparation = command.time("tokenize_ms"),
       .resumes = command.numbers.contains("resumes"),
       .gateway =
           command.words.size() > 1 ? std::optional(in_addresses(command.words.back())) : std::nullopt});
}

void Story::flood(const Command& command) {
  for (int left = command.numbers.at("count"); left > 0; --left) {
    simulation()
        .add_client(plain_request("flood", command.numbers.at("prompt"), 1, simulation().world().random()))
        .ask();
    simulation().run_for(command.time());
  }
}

void Story::follow(const Command& command) {
  const Client& earlier = *clients_.at(command.words.at(1));
  http::Generation request{
      .name = command.words.at(0), .prompt = earlier.prompt(), .max_new_tokens = command.numbers.at("new")};
  request.prompt.insert(request.prompt.end(), earlier.tokens().begin(), earlier.tokens().end());
  ask(std::move(request));
}

void Story::ask(http::Generation request, const Habits& habits) {
  const std::string name = request.name;
  Client& client = simulation().add_client(std::move(request), habits);
  clients_[name] = &client;
  client.ask();
  if (client.ending()) transcript_->add_line(fmt::format("{} is refused: {}", name, client.ending()->reason));
}

void Story::flush(const Command& command) {
  const http::Flushed tiers = command.words.empty() ? http::Flushed::memory : http::Flushed::storage;
  simulation().machine().front()->edge.flush_cache(tiers, [this](const std::string& error) {
    transcript_->add_line(error.empty() ? "the flush is done" : "the flush has failed: " + error);
  });
}

void Story::run(const Command& command) {
  if (command.words.empty()) return simulation().run_for(command.time());
  const std::string& type = command.words.front();
  const int wanted = transcript_->count(type) + command.number("count", 1);
  simulation().run_until(type, [&] { return transcript_->count(type) >= wanted; });
}

void Story::strike(const Command& command) {
  Faults& faults = simulation().faults();
  if (command.verb == "transfers") {
    return faults.trouble_transfers({.until = simulation().world().clock().now() + 1min,
                                     .delay = 2 * command.time("delay_ms"),  // Even timing takes half.
                                     .fails = command.numbers.contains("fail")});
  }
  if (command.verb == "host_copies") {
    Hardware& hardware = simulation().site().hardware();
    hardware.shortest_copy = hardware.longest_copy = command.time();
    return;
  }
  if (command.verb == "spoil") return faults.spoil(command.words.at(0));
  if (command.verb == "stop_etcd") return faults.of_hosts().stop_etcd(command.time());
  if (command.verb == "hang_disk") return faults.hang_disk(command.time());
  if (command.verb == "fill_disk") return faults.fill_disk(command.time());
  Process& victim = process(command.words.at(0));
  if (command.verb == "crash") return faults.crash(victim);
  if (command.verb == "freeze") return faults.freeze(victim, command.time());
  if (command.verb == "starve") return faults.starve(victim, command.time());
  if (command.verb == "cut") return faults.cut_link(victim, process(command.words.at(1)));
  if (command.verb == "stick") return faults.stick_next_step(victim);
  if (command.verb == "overflow") return faults.overflow_next_step(victim);
  if (command.verb == "slow") return faults.slow_next_step(victim, command.time());
  throw std::invalid_argument("no such command: " + command.verb);
}

void Story::strike_node(const Command& command) {
  HostFaults& faults = simulation().faults().of_hosts();
  const std::string& name = command.words.at(0);
  const std::string& deed = command.words.at(1);
  Machine& worker = simulation().site().machine_of(process(name == "a" ? "node" : "node@" + name));
  const Time until = simulation().world().clock().now() + command.time();
  if (deed == "loses_power") return faults.cut_power(worker);
  if (deed == "is_frozen") return faults.freeze(worker, command.time());
  if (deed == "loses_etcd") return faults.cut_off_from_etcd(worker, command.time());
  if (deed == "is_terminated") return faults.terminate(worker);
  if (deed == "is_drained") return faults.drain(worker, command.time());
  if (deed == "is_unheard") return faults.partition(worker, {.from = in_addresses(name), .until = until});
  if (deed == "cannot_reach")
    return faults.partition(worker, {.from = name, .to = command.words.at(2), .until = until});
  throw std::invalid_argument("a node cannot do that: " + deed);
}

void Story::audit() {
  const Audit found = simulation().take_audit();
  transcript_->add_line(fmt::format("audit: {} requests, {} pages", found.live_requests, found.leased_pages));
  for (const std::string& problem : found.problems) transcript_->add_line("audit: " + problem);
}

void Story::why() {
  WhyChecker& why = simulation().why();
  why.ask();
  simulation().run_until("`why` to answer", [&] { return why.answer().has_value(); });
  if (why.answer()->findings.empty()) transcript_->add_line("why: nothing is wrong");
  for (const monitor::Finding& finding : why.answer()->findings)
    transcript_->add_line("why: " + finding.what);
}

void Story::settle() {
  transcript_->show({});
  simulation().heal_and_demand_progress();
}

Process& Story::process(const std::string& name) {
  for (Process* living : simulation().world().living()) {
    if (unique_name(living->id) == name) return *living;
  }
  throw std::invalid_argument("no such process: " + name);
}

}  // namespace baton::sim
