// CUDA's devices, streams, events and graphs.
#include "tests/kernels/cuda/emulator/stream.hpp"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "tests/kernels/cuda/emulator/grid.hpp"

using Work = std::function<void()>;

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
struct CUgraph_st {
  std::vector<Work> nodes;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  int gpu = 0;
  std::deque<Work> waiting;
  std::size_t done = 0;
  std::unique_ptr<CUgraph_st> recording;
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  std::size_t position = 0;
  int polls = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace baton::emulator {
namespace {

// So that callers see work that is still running.
constexpr int polls_until_ready = 4;

thread_local int gpu = 0;
thread_local bool is_recording = false;
std::atomic<cudaError_t> sticky_error = cudaSuccess;

// Whether this process is the one that removes the file which the variable names.
bool takes_file(const char* variable) {
  const char* file = std::getenv(variable);
  return file != nullptr && unlink(file) == 0;
}

cudaError_t run_until(cudaStream_t stream, std::size_t position) {
  require_no_recording();
  if (takes_file("EMULATED_FAULT_FILE")) sticky_error = cudaErrorIllegalAddress;
  if (stream->done < position && takes_file("EMULATED_HANG_FILE")) {
    for (;;) sched_yield();  // As CUDA spins.
  }
  for (; sticky_error == cudaSuccess && stream->done < position; ++stream->done) {
    stream->waiting.front()();
    stream->waiting.pop_front();
  }
  return sticky_error;
}

}  // namespace

int setting(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  require(stream != nullptr && stream->gpu == gpu, "work goes to a stream of the thread's own GPU");
  if (stream->recording) {
    stream->recording->nodes.push_back(std::move(work));
  } else {
    stream->waiting.push_back(std::move(work));
  }
  return sticky_error;
}

cudaError_t finish(cudaStream_t stream) {
  return run_until(stream, stream->done + stream->waiting.size());
}

bool records_graph() {
  return is_recording;
}

void require_no_recording() {
  require(!is_recording, "a thread that records a graph neither allocates nor waits");
}

}  // namespace baton::emulator

using namespace baton::emulator;

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorIllegalAddress ? "an illegal memory access was encountered" : "invalid argument";
}

cudaError_t cudaGetLastError() {
  return sticky_error;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = setting("EMULATED_GPUS", 1);
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  std::strcpy(properties->name, "Emulated GPU");
  properties->totalGlobalMem = static_cast<std::size_t>(setting("EMULATED_GPU_MIB", 16384)) << 20;
  properties->major = 8;
  properties->multiProcessorCount = setting("EMULATED_SMS", 1);
  std::memset(properties->uuid.bytes, 0xa0 + device, sizeof properties->uuid.bytes);
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  gpu = device;
  return device < setting("EMULATED_GPUS", 1) ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  *stream = new CUstream_st{.gpu = gpu};
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return finish(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  require(!stream->recording, "an event in a graph cannot be waited for");
  *event = {stream, stream->done + stream->waiting.size()};
  return sticky_error;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  require_no_recording();
  const bool has_passed = event->stream->done >= event->position;
  return has_passed || ++event->polls >= polls_until_ready ? cudaEventSynchronize(event) : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return run_until(event->stream, event->position);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  require_no_recording();
  is_recording = true;
  stream->recording = std::make_unique<CUgraph_st>();
  return sticky_error;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  is_recording = false;
  *graph = stream->recording.release();
  return sticky_error;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  std::fprintf(stderr, "emulator: a graph of %zu nodes\n", graph->nodes.size());
  *runnable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return enqueue(stream, [graph] {
    for (const Work& node : graph->nodes) node();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  delete graph;
  return cudaSuccess;
}
