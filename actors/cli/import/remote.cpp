#include "actors/cli/import/remote.hpp"

#include <algorithm>

#include "actors/cli/import/expansion.hpp"
#include "actors/cli/import/launch.hpp"

namespace baton::sglang {
namespace {

constexpr std::size_t most_options = 128;

// "01-03,07" is 01, 02, 03 and 07.
Words numbers_in(std::string_view ranges, const Place& place) {
  Words numbers;
  for (const Word& range : split(ranges, ",")) {
    const Words ends = split(range, "-");
    const auto first = ends.size() == 2 ? whole_number(ends[0]) : std::nullopt;
    const auto last = ends.size() == 2 ? whole_number(ends[1]) : std::nullopt;
    const auto more = first && last ? numbers_from(*first, 1, *last, ends[0].size()) : Words{range};
    if (more) numbers.insert(numbers.end(), more->begin(), more->end());
    if (!more || numbers.size() > most_launches)
      place.fail("a list of hosts has at most " + std::to_string(most_launches));
  }
  return numbers;
}

// Slurm's and pdsh's lists, as in "gpu[01-03],login".
Words hosts_in(std::string_view list, const Place& place) {
  Words hosts;
  while (!list.empty()) {
    const Word prefix(take(list, list.find_first_of("[, ")));
    const Words numbers = skip(list, "[") ? numbers_in(take(list, list.find(']')), place) : Words{""};
    skip(list, "]");
    const Word suffix(take(list, list.find_first_of(", ")));
    take(list, 1);
    for (const Word& number : numbers) hosts.push_back(address_of(prefix + number + suffix).host);
    if (hosts.size() > most_launches)
      place.fail("a list of hosts has at most " + std::to_string(most_launches));
  }
  return hosts;
}

// Skips the options at the start of `rest`. Those whose letter is in `with_values` take a value. Gives the
// values of the option `wanted`.
Words skip_options(std::span<const Word>& rest, std::string_view with_values, char wanted = 0) {
  Words values;
  while (!rest.empty() && rest.front().starts_with('-')) {
    const Word& option = rest.front();
    rest = rest.subspan(1);
    const std::size_t letter = option.starts_with("--") ? option.npos : option.find_first_of(with_values);
    if (letter == option.npos) continue;
    const bool is_apart = letter + 1 == option.size() && !rest.empty();
    if (option[letter] == wanted) values.push_back(is_apart ? rest.front() : option.substr(letter + 1));
    if (is_apart) rest = rest.subspan(1);
  }
  return values;
}

std::optional<Remote> read_ssh(std::span<const Word> rest) {
  constexpr std::string_view with_values = "BbcDEeFIiJLlmOoPpQRSWw";
  const auto opens_no_shell = [](const Word& word) {
    return matches(word, "-O -N -N[fT] -[fT]N -[fT]N[LR] -N[LR]");
  };
  if (std::ranges::any_of(rest.first(std::min(rest.size(), most_options)), opens_no_shell))
    return std::nullopt;
  skip_options(rest, with_values);
  // In `ssh $OPTIONS HOST`, the first word is not a host.
  while (rest.size() > 1 && matches(lower_case(as_written(rest.front())), "$*opt* $*args* $*flags*")) {
    rest = rest.subspan(1);
    skip_options(rest, with_values);
  }
  if (rest.empty()) return std::nullopt;
  const Word host = address_of(rest.front()).host;
  rest = rest.subspan(1);
  skip_options(rest, with_values);
  return Remote{{host}, {rest.begin(), rest.end()}};
}

std::optional<Remote> read_parallel_shell(std::span<const Word> rest, bool is_pssh, const Place& place) {
  const Words lists = is_pssh ? skip_options(rest, "HhlpoetOxX", 'H') : skip_options(rest, "wxltufRgo", 'w');
  if (lists.empty()) return std::nullopt;
  return Remote{hosts_in(join(lists, ","), place), {rest.begin(), rest.end()}};
}

// The other options stay before the command, where they do no harm.
std::optional<Remote> read_launcher(std::span<const Word> rest, std::string_view options,
                                    const Place& place) {
  for (std::size_t index = 0;
       index + 1 < std::min(rest.size(), most_options) && !starts_launch(rest.subspan(index)); ++index) {
    const Word& word = rest[index];
    const std::size_t end = word.starts_with("-w") ? 2 : word.find('=');
    if (!matches(word.substr(0, end), options)) continue;
    const bool is_apart = end >= word.size();
    const Word list = is_apart ? rest[index + 1] : word.substr(word[end] == '=' ? end + 1 : end);
    Words command(rest.begin(), rest.end());
    command.erase(command.begin() + index, command.begin() + index + (is_apart ? 2 : 1));
    return Remote{hosts_in(list, place), command, /*starts_shell=*/false};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Remote> read_remote(std::span<const Word> words, const Place& place) {
  const std::string program = program_name(words.front());
  const std::span rest = words.subspan(1);
  if (is_one_of(program, {"ssh", "autossh"})) return read_ssh(rest);
  if (is_one_of(program, {"pdsh", "clush"})) return read_parallel_shell(rest, /*is_pssh=*/false, place);
  if (is_one_of(program, {"pssh", "parallel-ssh"})) return read_parallel_shell(rest, /*is_pssh=*/true, place);
  if (is_one_of(program, {"srun", "sbatch"})) return read_launcher(rest, "-w --nodelist", place);
  if (is_one_of(program, {"mpirun", "mpiexec"})) return read_launcher(rest, "-H -host --host", place);
  return std::nullopt;
}

Address address_of(std::string_view url) {
  if (url.find("://") != url.npos) take(url, url.find("://") + 3);
  url = url.substr(0, url.find('/'));
  take(url, url.rfind('@') + 1);
  const bool is_bare_ipv6 = !url.starts_with('[') && std::ranges::count(url, ':') > 1;
  const Word host(skip(url, "[") ? take(url, url.find(']'))
                                 : take(url, is_bare_ipv6 ? url.npos : url.find(':')));
  skip(url, "]");
  skip(url, ":");
  return {host, Word(url)};
}

bool is_own_address(const Word& host) {
  return is_one_of(lower_case(host),
                   {"", "localhost", "127.0.0.1", "0.0.0.0", "::", "::1", "host.docker.internal"});
}

}  // namespace baton::sglang
