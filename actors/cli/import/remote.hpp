// Recognizes the commands that run another command on other hosts: ssh, pdsh, srun and the like.
#pragma once

#include "actors/cli/import/words.hpp"

namespace baton::sglang {

struct Remote {
  Words hosts;
  Words command;
  // As with ssh, a new shell reads the command's words again. Otherwise they run as they are, with this
  // shell's variables.
  bool starts_shell = true;
};

// None unless `words` start with such a program, and name its hosts.
std::optional<Remote> read_remote(std::span<const Word> words, const Place& place);

// The host in "me@host:22", "http://host:30000/v1" or "[::1]:30000", and the port if there is one.
struct Address {
  Word host;
  Word port;
};

Address address_of(std::string_view url);
// Whether the address stands for the host on which it is used, as do "localhost" and "0.0.0.0".
bool is_own_address(const Word& host);

}  // namespace baton::sglang
