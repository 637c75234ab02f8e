#include "kernels/gpu.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <csignal>
#include <stdexcept>
#include <string_view>

namespace baton::kernels {
namespace {

struct Module {
  const char* file;
  const char* title;
};

constexpr Module cuda_module{"libbaton-cuda.so", "CUDA"};
constexpr Module nccl_module{"libbaton-nccl.so", "NCCL"};

// A module is never unloaded.
void* load(const Module& module) {
  if (void* handle = dlopen(module.file, RTLD_NOW)) return handle;
  const std::string_view error = dlerror();
  if (error.starts_with(module.file)) {
    throw std::runtime_error(fmt::format("this baton was built without {}", module.title));
  }
  throw std::runtime_error(fmt::format("{}'s libraries cannot be loaded ({})", module.title, error));
}

#define FROM_MODULE(module, function) reinterpret_cast<decltype(&function)>(dlsym(load(module), #function))

// CUDA starts threads, which inherit this signal mask. Those threads must not take the signals that the node
// waits for.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::vector<Gpu> find_gpus() {
  const SignalsBlocked blocked;
  std::vector<Gpu> gpus;
  FROM_MODULE(cuda_module, baton_find_gpus)(gpus);
  return gpus;
}

std::unique_ptr<GpuDevice> make_cuda_device(int gpu, GpuKernels kernels) {
  return std::unique_ptr<GpuDevice>(FROM_MODULE(cuda_module, baton_make_cuda_device)(gpu, kernels));
}

void require_nccl() {
  load(nccl_module);
}

std::unique_ptr<RemoteCollective> make_nccl_collective(GpuDevice& device, int rank, int size) {
  return std::unique_ptr<RemoteCollective>(
      FROM_MODULE(nccl_module, baton_make_nccl_collective)(device, rank, size));
}

}  // namespace baton::kernels
