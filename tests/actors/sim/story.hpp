// Plays a story's commands on a simulated cluster, whose checker watches every token all along.
//
//   group ROLE [tp=N] [pages=N] [sequences=N]   before `start`; a page holds 4 tokens, and a chunk 16
//         [other_numerics=1] [ucx=1] [old_grammar=1]   how its build differs from the usual one
//         [shared_core=1]
//   hicache pages=N [storage=N] [back]          before `start`
//   front NODE | etcd                           before `start`: that node has a gateway; the fronts elect
//   start [max_restarts=N] [gpus=1] [max_wait_ms=N] [max_token_gap_ms=N] [credit=N] [front_lag_ms=N]
//         [rechecks=1]
//   show TYPE...                                the messages to write down from here on
//   submit NAME prompt=N new=N [priority=N] [deadline_ms=N] [poison=1] [grammar=1]
//          [extra=1] [tokenize_ms=N] [resumes=1] [via NODE]
//          [topic=N [common=N]]                 the first `common` tokens, or all, are those of the topic
//   flood prompt=N count=N ms=N                 that many requests, that far apart
//   follow NAME EARLIER new=N                   its prompt is the earlier one and its answer
//   flush [storage] | hang_disk ms=N | fill_disk ms=N
//   hang_up NAME | pause NAME | resume NAME
//   run ms=N | run TYPE [count=N]               for a time, or until such messages have been handled
//   crash PROCESS | freeze PROCESS ms=N | starve PROCESS ms=N | cut PROCESS PROCESS
//   stick PROCESS | slow PROCESS ms=N | overflow PROCESS   its next step
//   transfers [delay_ms=N] [fail=1]             what becomes of those that start from here on
//   host_copies ms=N                            how long each copy to or from the host tier takes
//   spoil GROUP                                 it computes wrongly from here on
//   stop_etcd ms=N
//   node NODE loses_power | is_terminated       the first node is `a`; `group ROLE on NODE` makes others
//   node NODE is_frozen | is_drained | is_unheard | loses_etcd | cannot_reach NODE   with ms=N
//   audit | why
//   settle                                      heals, and demands progress and a clean audit
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/sim/simulation.hpp"
#include "tests/actors/sim/transcript.hpp"

namespace baton::sim {

class Story {
 public:
  // Returns what happened meanwhile.
  std::string play(const std::string& line);

  Simulation& simulation() { return simulation_.value(); }

 private:
  struct Command;

  void add_group(const Command& command);
  void start(const Command& command);
  void submit(const Command& command);
  void flood(const Command& command);
  void follow(const Command& command);
  void ask(http::Generation request, const Habits& habits = {});
  void flush(const Command& command);
  void run(const Command& command);
  void strike(const Command& command);
  void strike_node(const Command& command);
  void audit();
  void why();
  void settle();
  Process& process(const std::string& name);

  Scenario scenario_;
  std::optional<Simulation> simulation_;
  std::optional<Transcript> transcript_;
  std::map<std::string, Client*> clients_;
};

}  // namespace baton::sim
