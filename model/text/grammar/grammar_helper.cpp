// Both ends exchange strings, each after its length. The server sends the vocabulary's size, the number of
// spellings, the spellings, and then orders. An order to compile is followed by a structural tag, and is
// answered with two strings. An order to stop has no answer.
#include "model/text/grammar/grammar_helper.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <system_error>
#include <vector>

#include "model/text/grammar/grammar_compiler.hpp"
#include "model/text/grammar/grammar_matcher.hpp"
#include "model/text/grammar/grammar_sandbox.hpp"

namespace baton::model {
namespace {

// An answer's first string is this mark, or for a refusal the request's field. Its second string is the
// compiled grammar, or the refusal's cause.
constexpr std::string_view compiled_mark = "\n";
// In place of that mark, for GrammarUnfinished.
constexpr std::string_view unfinished_mark = "\t";

constexpr std::string_view order_to_compile = "compile";
constexpr std::string_view order_to_try = "try";
constexpr std::string_view order_to_stop = "stop";

void append_string(std::string& bytes, std::string_view text) {
  const std::size_t size = text.size();
  bytes.append(reinterpret_cast<const char*>(&size), sizeof(size)).append(text);
}

void send_bytes(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) throw GrammarHelper::Lost();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void receive_bytes(int socket, void* target, std::size_t size) {
  for (std::size_t received = 0; received < size;) {
    const ssize_t count = recv(socket, static_cast<char*>(target) + received, size - received, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) throw GrammarHelper::Lost();
    if (count > 0) received += count;
  }
}

std::string receive_string(int socket) {
  std::size_t size = 0;
  receive_bytes(socket, &size, sizeof(size));
  std::string text(size, '\0');
  receive_bytes(socket, text.data(), size);
  return text;
}

GrammarCompiler receive_compiler(int socket) {
  const int vocab_size = std::stoi(receive_string(socket));
  std::vector<std::string> spellings(std::stoul(receive_string(socket)));
  for (std::string& spelling : spellings) spelling = receive_string(socket);
  return {spellings, vocab_size};
}

std::string answer_to(const std::string& structural_tag, bool is_quick, const GrammarCompiler& compiler) {
  std::string answer;
  try {
    const std::string compiled = compiler.compile(structural_tag, is_quick, STDIN_FILENO);
    append_string(answer, compiled_mark);
    append_string(answer, compiled);
  } catch (const GrammarUnfinished& error) {
    append_string(answer, unfinished_mark);
    append_string(answer, error.what());
  } catch (const GrammarError& error) {
    append_string(answer, error.field());
    append_string(answer, error.what());
  }
  return answer;
}

// Returns the server's end of the socket that is the helper's standard input.
Descriptor spawn_helper(pid_t& pid) {
  constexpr const char* failure = "could not start the grammar compiler";
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), failure);
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  // The helper gives up on a compile in half of this time, so only a frozen helper is silent for so long.
  const timeval patience{.tv_sec = 2 * longest_sandbox_wait.count()};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(ours.get(), SOL_SOCKET, option, &patience, sizeof(patience));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  std::array<std::string, 2> words = {"baton", grammar_helper_command};
  const std::array<char*, 3> arguments = {words[0].data(), words[1].data(), nullptr};
  const int error = posix_spawn(&pid, "/proc/self/exe", &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category(), failure);
  return ours;
}

}  // namespace

int run_grammar_helper() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "baton");
  try {
    const GrammarCompiler compiler = receive_compiler(STDIN_FILENO);
    for (;;) {
      const std::string order = receive_string(STDIN_FILENO);
      if (order != order_to_stop)
        send_bytes(STDIN_FILENO, answer_to(receive_string(STDIN_FILENO), order == order_to_try, compiler));
    }
  } catch (const GrammarHelper::Lost&) {
    return 0;
  } catch (const std::runtime_error&) {
    return 1;  // The server logs the loss, and tries another helper.
  }
}

GrammarHelper::GrammarHelper(const Tokenizer& tokenizer, int vocab_size) : socket_(spawn_helper(pid_)) {
  const std::vector<std::string> spellings = spellings_of(tokenizer, vocab_size);
  append_string(unsent_, std::to_string(vocab_size));
  append_string(unsent_, std::to_string(spellings.size()));
  for (const std::string& spelling : spellings) append_string(unsent_, spelling);
}

GrammarHelper::~GrammarHelper() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::optional<std::string> GrammarHelper::compile(const std::string& structural_tag,
                                                  const CompileTerms& terms) {
  std::string request = std::exchange(unsent_, {});
  append_string(request, terms.is_quick ? order_to_try : order_to_compile);
  append_string(request, structural_tag);
  send_bytes(socket_.get(), request);
  const bool was_interrupted = !await_answer(terms);
  const std::string mark_or_field = receive_string(socket_.get());
  std::string text = receive_string(socket_.get());
  if (mark_or_field == compiled_mark) return text;
  if (mark_or_field != unfinished_mark) throw GrammarError(text, mark_or_field);
  if (was_interrupted || terms.is_quick) return std::nullopt;
  throw GrammarError(text);
}

bool GrammarHelper::await_answer(const CompileTerms& terms) {
  const auto deadline = std::chrono::steady_clock::now() + 2 * longest_sandbox_wait;
  pollfd readable{.fd = socket_.get(), .events = POLLIN};
  while (poll(&readable, 1, 50) <= 0) {
    if (std::chrono::steady_clock::now() > deadline) throw Lost();
    if (!terms.go_on || terms.go_on()) continue;
    std::string order;
    append_string(order, order_to_stop);
    send_bytes(socket_.get(), order);
    return false;
  }
  return true;
}

}  // namespace baton::model
