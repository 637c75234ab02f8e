// What kernels/device.hpp promises of a device's queue, and of the copies that bypass it.
#include <numeric>
#include <thread>

#include "tests/kernels/devices.hpp"

namespace baton::kernels::testing {
namespace {

TEST_CASE("an upload takes the host's memory as it is at the call, and a download is there after a fence") {
  for_each_device([](Device& device) {
    const Buffer buffer = device.allocate(2 * sizeof(int));
    std::vector<std::array<int, 2>> seen(3);
    for (int value = 0; value < 3; ++value) {
      device.upload(std::as_bytes(std::span(&value, 1)), buffer.get());
      device.download(buffer.get(), std::as_writable_bytes(std::span(seen[value])));
    }
    const std::uint64_t fence = device.fence();
    while (!device.has_passed(fence)) std::this_thread::yield();
    CHECK(seen == std::vector<std::array<int, 2>>{{0, 0}, {1, 0}, {2, 0}});
    CHECK(device.progress() == fence);
  });
}

TEST_CASE("replayed work reads the memory as it is each time") {
  for_each_device([](Device& device) {
    DeviceArrays arrays(device);
    const Table table(5, 16);
    const CopyRows op{arrays.copy_of(table), arrays.copy_of(std::vector{0}), arrays.copy_of(Table(1, 16))};
    int calls = 0;
    for (std::int32_t row = 0; row < table.rows; ++row) {
      device.upload(std::as_bytes(std::span(&row, 1)), const_cast<std::int32_t*>(op.indices));
      device.replay(-1, [&] {
        device.copy_rows(op);
        device.fence();
        ++calls;
      });
      CHECK(arrays.read(op.output) == arrays.read(op.input.row(row), 16));
    }
    CHECK(calls == (is_gpu(device) ? 2 : table.rows));
  });
}

TEST_CASE("pieces of any number and size are gathered and scattered, from a second thread") {
  std::vector<int> numbers(100'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const std::size_t bytes = numbers.size() * sizeof(int);
  for_each_device([&](Device& device) {
    DeviceArrays arrays(device);
    const Buffer pool = device.allocate(bytes);
    const Buffer staging = device.allocate_staging(bytes);
    // A long piece, and then the pool's start in short ones.
    std::vector<std::span<std::byte>> pieces{{pool.get() + 80'000, bytes - 80'000}};
    for (std::size_t offset = 0; offset < 80'000; offset += 16) pieces.emplace_back(pool.get() + offset, 16);
    std::jthread([&] {
      device.adopt_thread();
      device.scatter(std::as_bytes(std::span(numbers)), pieces);
      device.gather(pieces, {staging.get(), bytes});
    }).join();

    CHECK(std::equal(numbers.begin(), numbers.end(), reinterpret_cast<const int*>(staging.get())));
    std::vector<int> rope_channels = numbers;
    std::rotate(rope_channels.begin(), rope_channels.end() - 20'000, rope_channels.end());
    CHECK(arrays.read(reinterpret_cast<const int*>(pool.get()), numbers.size()) == rope_channels);
  });
}

}  // namespace
}  // namespace baton::kernels::testing
