// AMX in software, for a CPU that lacks it. Such a CPU raises SIGILL at each AMX instruction. While an
// emulator exists, it decodes the instruction and carries it out as Intel's manual describes. So the tests
// run the very machine code that a CPU with AMX runs.
#pragma once

#include <csignal>

namespace baton::kernels::testing {

// The process aborts on whatever would fault on the hardware, such as registers whose shapes do not fit.
class AmxEmulator {
 public:
  AmxEmulator();
  AmxEmulator(const AmxEmulator&) = delete;
  AmxEmulator& operator=(const AmxEmulator&) = delete;
  ~AmxEmulator();

 private:
  struct sigaction earlier_ {};
};

}  // namespace baton::kernels::testing
