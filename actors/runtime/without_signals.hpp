// Starts threads with all signals blocked. It is for threads that start before the node's signal loop does. A
// thread inherits its creator's signal mask, and a thread that took SIGTERM would end the process without a
// drain.
#pragma once

#include <csignal>

namespace baton::cli {

void without_signals(const auto& start_threads) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  start_threads();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace baton::cli
