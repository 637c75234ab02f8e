#include "actors/sim/world.hpp"

#include "actors/protocol/addresses.hpp"
#include "actors/sim/simulated_actor.hpp"

namespace baton::sim {

class World::EdgeOutbox final : public Outbox {
 public:
  EdgeOutbox(World& world, const msg::Address& self)
      : world_(world), process_(*world.find(self.process())), self_(std::make_shared<msg::Address>(self)) {}

  const msg::Address& self() const override { return *self_; }

 private:
  void post(const msg::Address& to, MessagePtr message) override {
    world_.post(process_, to, {self_, std::move(message)});
  }

  World& world_;
  Process& process_;
  std::shared_ptr<const msg::Address> self_;
};

World::World(std::uint64_t seed, Timing timing)
    : random_(seed),
      restore_random_(random_.next()),
      clock_(random_.next(), timing),
      network_(clock_, random_.next()) {}

World::~World() = default;

Process& World::start(const msg::Process& id) {
  Process& process = processes_.emplace_back(Process{.id = id, .started_at = clock_.now()});
  index_[{id.boot(), id.counter(), process.id.name()}] = &process;
  if (id.name() == node_name) latest_boots_[id.node()] = &process;
  return process;
}

Process* World::find(const msg::Process& id) {
  if (id.boot() == 0) return latest_boots_.at(id.node());
  const auto found = index_.find({id.boot(), id.counter(), id.name()});
  return found == index_.end() ? nullptr : found->second;
}

std::vector<Process*> World::living() {
  std::vector<Process*> living;
  for (Process& process : processes_) {
    if (process.is_alive()) living.push_back(&process);
  }
  return living;
}

void World::kill(Process& process) {
  process.state = Process::State::dead;
  network_.cut_all(process);
}

void World::pause(Process& process, Process::State how, Duration duration) {
  if (process.state != Process::State::running) return;
  process.state = how;
  process.paused_for += duration;
  clock_.after(duration, [this, &process] {
    if (!process.is_alive()) return;
    process.state = Process::State::running;
    for (Action& action : std::exchange(process.parked, {})) clock_.after(0s, process, std::move(action));
  });
}

void World::spawn(Process& process, const std::string& path, std::unique_ptr<Actor> actor) {
  actors_.push_back(std::make_unique<SimulatedActor>(*this, process, path, std::move(actor)));
}

std::unique_ptr<Outbox> World::outbox(const msg::Address& edge) {
  return std::make_unique<EdgeOutbox>(*this, edge);
}

void World::listen_at(const msg::Address& address, std::function<void(const Message&)> receive) {
  find(address.process())->mailboxes[address.path()] = [this, address,
                                                        receive = std::move(receive)](const Letter& letter) {
    for (Observer* observer : observers_) observer->on_message(*letter.from, address, *letter.message);
    receive(*letter.message);
  };
}

void World::post(Process& from, const msg::Address& to, Letter letter) {
  if (to.process() == from.id) return from.deliver(to.path(), std::move(letter));
  if (Process* peer = find(to.process())) network_.send(from, *peer, to.path(), std::move(letter));
}

}  // namespace baton::sim
