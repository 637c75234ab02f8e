#include "tests/kernels/amx_emulator.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace baton::kernels::testing {
namespace {

#ifdef __x86_64__
constexpr int most_rows = 16;
constexpr int row_words = 16;

struct Register {
  int rows = 0;  // 0 until it is configured.
  int row_bytes = 0;
  std::array<std::array<std::uint32_t, row_words>, most_rows> words{};
};

thread_local std::array<Register, 8> registers;

Register& configured(int index) {
  assert(index < 8 && registers[index].rows > 0 && registers[index].row_bytes % 4 == 0);
  return registers[index];
}

void load_configuration(const std::uint8_t* bytes) {
  const auto are_zero = [&](int first, int end) {
    return std::count(bytes + first, bytes + end, 0) == end - first;
  };
  assert(bytes[0] == 1 && are_zero(1, 16) && are_zero(32, 48) && are_zero(56, 64));
  for (int index = 0; index < 8; ++index) {
    const Register& each =
        registers[index] = {bytes[48 + index], bytes[16 + 2 * index] | bytes[17 + 2 * index] << 8};
    assert(each.rows <= most_rows && each.row_bytes <= 4 * row_words &&
           (each.rows == 0) == (each.row_bytes == 0));
  }
}

float flushed(float value) {
  return std::abs(value) < 0x1p-126F ? std::copysign(0.0F, value) : value;
}

// The even and the odd columns have a sum each, and both are added to the register's at the end.
std::uint32_t bf16_dot(std::uint32_t sum, const Register& left, int row, const Register& right, int column) {
  const auto value = [](std::uint32_t bits) { return flushed(std::bit_cast<float>(bits)); };
  float even = 0;
  float odd = 0;
  for (int pair = 0; pair < right.rows; ++pair) {
    const std::uint32_t first = left.words[row][pair];
    const std::uint32_t second = right.words[pair][column];
    // A product of two bf16 is exact in f32.
    even += value(first << 16) * value(second << 16);
    odd += value(first & 0xffff0000) * value(second & 0xffff0000);
  }
  return std::bit_cast<std::uint32_t>(flushed(value(sum) + (even + odd)));
}

std::uint32_t signed_by_unsigned_dot(std::uint32_t sum, const Register& left, int row, const Register& right,
                                     int column) {
  for (int quad = 0; quad < right.rows; ++quad) {
    for (int shift = 0; shift < 32; shift += 8) {
      sum += static_cast<std::int8_t>(left.words[row][quad] >> shift) *
             static_cast<std::uint8_t>(right.words[quad][column] >> shift);
    }
  }
  return sum;
}

template <auto Dot>
void multiply(Register& sums, const Register& left, const Register& right) {
  assert(&sums != &left && &sums != &right && &left != &right);
  assert(sums.rows == left.rows && sums.row_bytes == right.row_bytes && left.row_bytes == 4 * right.rows);
  for (int row = 0; row < sums.rows; ++row) {
    for (int column = 0; column < sums.row_bytes / 4; ++column)
      sums.words[row][column] = Dot(sums.words[row][column], left, row, right, column);
  }
}

// An instruction with a three-byte VEX prefix, which every AMX instruction has.
struct Instruction {
  explicit Instruction(const greg_t* context) : next(std::bit_cast<const std::uint8_t*>(context[REG_RIP])) {
    assert(next[0] == 0xc4 && (next[1] & 0x1f) == 2);
    const int index_extension = (~next[1] >> 6 & 1) << 3;
    const int base_extension = (~next[1] >> 5 & 1) << 3;
    third = ~next[2] >> 3 & 0xf;
    opcode = next[3] << 4 | (next[2] & 3);
    const int mode = next[4] >> 6;
    first = next[4] >> 3 & 7;
    second = next[4] & 7;
    next += 5;
    if (mode == 3) return;

    constexpr std::array numbers{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                 REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    int base = second;
    if (second == 4) {
      const int scaled_index = *next++;
      const int index = (scaled_index >> 3 & 7) | index_extension;
      stride = index == 4 ? 0 : context[numbers[index]] << (scaled_index >> 6);
      base = scaled_index & 7;
    }
    const bool is_relative = mode == 0 && second == 5;
    std::int32_t displacement = 0;
    if (mode == 1) displacement = static_cast<std::int8_t>(*next++);  // NOLINT(bugprone-signed-char-misuse)
    if (mode == 2 || is_relative) {
      std::memcpy(&displacement, next, sizeof displacement);
      next += sizeof displacement;
    }
    const greg_t start = is_relative ? std::bit_cast<greg_t>(next) : context[numbers[base | base_extension]];
    memory = std::bit_cast<std::uint8_t*>(start + displacement);
  }

  const std::uint8_t* next;
  int opcode;  // With the prefix in its low digit: 1 for 66, 2 for F3 and 3 for F2.
  int first;
  int second;
  int third;
  std::uint8_t* memory = nullptr;
  std::ptrdiff_t stride = 0;
};

void carry_out(const Instruction& instruction) {
  if (instruction.opcode == 0x490)
    return load_configuration(instruction.memory + instruction.stride);  // ldtilecfg
  Register& first = configured(instruction.first);
  switch (instruction.opcode) {
    case 0x493:  // tilezero
      first.words = {};
      return;
    case 0x4b3:  // tileloadd
      for (int row = 0; row < first.rows; ++row)
        std::memcpy(first.words[row].data(), instruction.memory + row * instruction.stride, first.row_bytes);
      return;
    case 0x4b2:  // tilestored
      for (int row = 0; row < first.rows; ++row)
        std::memcpy(instruction.memory + row * instruction.stride, first.words[row].data(), first.row_bytes);
      return;
    case 0x5c2:  // tdpbf16ps
      return multiply<bf16_dot>(first, configured(instruction.second), configured(instruction.third));
    case 0x5e2:  // tdpbsud
      return multiply<signed_by_unsigned_dot>(first, configured(instruction.second),
                                              configured(instruction.third));
    default:
      std::abort();
  }
}

void on_illegal_instruction(int, siginfo_t*, void* context) {
  greg_t* saved = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const Instruction instruction(saved);
  carry_out(instruction);
  saved[REG_RIP] = std::bit_cast<greg_t>(instruction.next);
}
#else
void on_illegal_instruction(int, siginfo_t*, void*) {
  std::abort();
}
#endif

}  // namespace

AmxEmulator::AmxEmulator() {
  struct sigaction action {};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGILL, &action, &earlier_);
}

AmxEmulator::~AmxEmulator() {
  sigaction(SIGILL, &earlier_, nullptr);
}

}  // namespace baton::kernels::testing
