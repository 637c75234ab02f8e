// `baton chat` without the rest of baton. Usage: chat_client URL [PROMPT]
#include "actors/cli/chat/chat.hpp"

int main(int count, char** arguments) {
  baton::chat::Options options;
  if (count > 1) options.url = arguments[1];
  if (count > 2) options.prompt = arguments[2];
  return baton::chat::run(options);
}
