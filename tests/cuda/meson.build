# The CUDA back end's own sources, over an emulation of CUDA, cuBLASLt and NCCL. The modules have the real ones'
# names, so LD_LIBRARY_PATH puts them in their place.
if not has_cuda
  subdir_done()
endif

emulator = {
  'sources': [cuda_host_code, files('emulator/blas.cpp', 'emulator/grid.cpp', 'emulator/kernels.cpp', 'emulator/memory.cpp', 'emulator/stream.cpp')],
  'include_directories': include_directories('emulator'),
  'dependencies': [cuda_headers, kernels, cpp.find_library('boost_context')],
}
emulator_flags = ['-fno-strict-aliasing', '-Wno-unknown-pragmas']

subdir('plain')
subdir('sanitized')
