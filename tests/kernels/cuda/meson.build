# The CUDA back end's own sources, over an emulation of CUDA, cuBLASLt and NCCL. The modules have the real ones'
# names, so LD_LIBRARY_PATH puts them in their place.
if not has_cuda
  # Meson reports a test that exits with 77 as skipped.
  test('emulated GPU: there is no nvcc, so CUDA is neither built nor tested', find_program('sh'), args: ['-c', 'exit 77'])
  subdir_done()
endif

emulator = {
  'sources': cuda_host_code + files(
    'emulator/blas.cpp',
    'emulator/driver.cpp',
    'emulator/dry_run.cpp',
    'emulator/grid.cpp',
    'emulator/kernels.cpp',
    'emulator/memory.cpp',
    'emulator/stream.cpp',
    'emulator/tensor_cores.cpp',
  ),
  'include_directories': include_directories('emulator'),
  'dependencies': [cuda_headers, kernels, cpp.find_library('boost_context')],
}
emulator_flags = ['-fno-strict-aliasing', '-Wno-unknown-pragmas', '-fno-semantic-interposition', '-fno-math-errno']
# The emulator runs only where it was built. With FMA instructions it needs no call for each fmaf().
emulator_flags += '-march=native'

subdir('unsanitized')
subdir('sanitized')

executable('dry_run', 'dry_run.cpp', dependencies: [fmt, model], override_options: test_options)
