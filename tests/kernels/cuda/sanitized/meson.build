# The tests of tests/kernels, on an emulated GPU under ASan. UBSan adds the alignment of vector loads.
sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
sanitized_cuda = shared_library(
  'baton-cuda',
  kwargs: emulator,
  cpp_args: emulator_flags + sanitizers + ['-g1'],
  link_args: sanitizers,
  override_options: ['optimization=1'],
)

emulated_test = executable(
  'emulated_test',
  dependencies: device_tests,
  link_args: sanitizers,
  link_depends: sanitized_cuda,
)
on_emulator = {
  'BATON_TEST_DEVICE': 'cuda',
  'EMULATED_GPU_MIB': '16',  # So little scratch memory that operations have to work in turns.
  'LD_LIBRARY_PATH': meson.current_build_dir(),
}

test(
  'emulated GPU',
  emulated_test,
  env: on_emulator,
  timeout: 900,
  priority: 1,  # It takes the longest, so it starts first.
)
test(
  'emulated GPU with idle SMs',
  emulated_test,
  args: '--test-case=narrow GEMMs*,GEMMs of different sizes*',
  env: on_emulator + {'EMULATED_SMS': '132'},
  timeout: 300,
)
