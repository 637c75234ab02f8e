// Pairs the URLs in the router's command with the commands of the servers.
#pragma once

#include "actors/cli/import/process.hpp"
#include "actors/cli/import/remote.hpp"

namespace baton::sglang {

// One running server. A command that was run on several hosts, or on several ports, stands for several.
struct Pairing {
  Process* server = nullptr;
  std::optional<Address> url;  // None if the router does not name it.
  // Another URL has the same command, so what the command says of its host does not hold here.
  bool is_copy = false;
};

// In the order of the roles. Takes the router's URLs.
std::vector<Pairing> pair_workers(std::vector<Process>& processes, std::vector<std::string>& warnings);

// What a command says of its own host: the name that ssh or srun has for it, and the address that it binds.
Words host_names_of(Process& process);
// The port at which other processes reach the server.
Word port_of(Process& server);
// "GPU-1" and "gpu-1.example.org" are taken for one host.
bool is_same_host(const Word& one, const Word& other);
bool is_ipv4(const Word& host);

}  // namespace baton::sglang
