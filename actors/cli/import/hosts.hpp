// Works out on which hosts the servers and the router ran, and writes a [[node]] for each.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/table.hpp"

namespace baton::sglang {

struct Host {
  std::string name;  // The name of the host's node.
  Word address;      // May be unknown, or empty if no command names it.
};

// One running server.
struct Worker {
  Process* server = nullptr;
  std::size_t host = 0;
};

struct Layout {
  std::vector<Host> hosts;  // The first host runs the front.
  std::vector<Worker> workers;
};

// Takes the router's URLs. A server under a condition is left out if the router does not name it.
Layout lay_out(std::vector<Process>& processes, std::vector<std::string>& warnings);

// A table for each host. If there is only one host, its table is empty.
std::vector<Table> node_tables(const Layout& layout, std::vector<std::string>& warnings);

}  // namespace baton::sglang
