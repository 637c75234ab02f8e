#include "actors/cli/chat/chat.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <vector>

#include "actors/cli/chat/line_editor.hpp"
#include "actors/cli/client/chat_client.hpp"
#include "model/text/utf8.hpp"

namespace baton::chat {
namespace {

constexpr int interrupted_status = 128 + SIGINT;

std::atomic<bool> interrupted = false;

// While one exists, Ctrl-C sets `interrupted` and does not end the process.
class InterruptTrap {
 public:
  InterruptTrap() {
    interrupted = false;
    previous_ = std::signal(SIGINT, [](int) { interrupted = true; });
  }
  InterruptTrap(const InterruptTrap&) = delete;
  InterruptTrap& operator=(const InterruptTrap&) = delete;
  ~InterruptTrap() { std::signal(SIGINT, previous_); }

 private:
  void (*previous_)(int) = nullptr;
};

void print(std::string_view text) {
  if (!(std::cout << text << std::flush)) throw std::runtime_error("cannot write to standard output");
}

void report(const std::exception& error) {
  std::cerr << "baton chat: " << error.what() << '\n';
}

class Conversation {
 public:
  explicit Conversation(const Options& options)
      : endpoint_(api_url(options.url, "chat/completions")),
        fields_(sampling_fields(options.url, options.sampling)) {}

  // Prints the answer as it arrives. A turn that fails, or that is stopped before any text, is forgotten.
  void ask(const std::string& question) {
    std::vector<Message> messages = messages_;
    messages.push_back({"user", question});
    const std::string answer = print_answer(messages);
    if (interrupted && answer.empty()) return;
    messages.push_back({"assistant", answer});
    messages_ = std::move(messages);
  }

 private:
  std::string print_answer(const std::vector<Message>& messages) const {
    std::string answer;
    const auto on_text = [&answer](std::string_view text) {
      answer += text;
      print(text);
    };
    const InterruptTrap trap;
    try {
      stream_answer(endpoint_, messages, fields_,
                    {.on_text = on_text, .interrupted = [] { return interrupted.load(); }});
    } catch (const std::runtime_error&) {
      if (!answer.empty()) print("\n");  // The error gets a line of its own.
      throw;
    }
    print("\n");
    return answer;
  }

  std::string endpoint_;
  nlohmann::json fields_;
  std::vector<Message> messages_;
};

bool is_blank(const std::string& line) {
  return line.find_first_not_of(" \t") == std::string::npos;
}

void converse_on_terminal(Conversation& conversation) {
  std::cerr << "Ctrl-C stops an answer, and Ctrl-D leaves.\n";
  LineEditor editor;
  while (const auto line = editor.read_line()) {
    try {
      if (!is_blank(*line)) conversation.ask(*line);
    } catch (const std::runtime_error& error) {
      report(error);
    }
  }
  std::cerr << '\n';
}

void converse_on_pipe(Conversation& conversation) {
  for (std::string line; std::getline(std::cin, line);) {
    line = model::without_byte_order_mark(line);
    if (line.ends_with('\r')) line.pop_back();
    if (!is_blank(line)) conversation.ask(line);
  }
}

}  // namespace

int run(const Options& options) {
  try {
    Conversation conversation(options);
    if (options.prompt) {
      conversation.ask(*options.prompt);
      return interrupted ? interrupted_status : 0;
    }
    if (isatty(STDIN_FILENO) != 0) {
      converse_on_terminal(conversation);
    } else {
      converse_on_pipe(conversation);
    }
    return 0;
  } catch (const std::runtime_error& error) {
    report(error);
    return 1;
  }
}

}  // namespace baton::chat
