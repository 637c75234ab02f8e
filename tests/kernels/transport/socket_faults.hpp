// Faults at moments that a real peer's death hits only rarely. The test program stands in for the C library's
// connect(), send() and sendmsg(), which UCX calls.
#pragma once

#include <functional>

namespace baton::tests {

// Runs after each connect(), so that a test can strike between two steps of UCX's handshake.
inline std::function<void()> after_connect;

// While this is set, the thread's next long write to a socket is cut short. The write after it finds a reset,
// and clears this.
inline thread_local bool resets_in_mid_write = false;

}  // namespace baton::tests
