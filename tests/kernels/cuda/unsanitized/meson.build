# For the tests of whole clusters.
emulated_cuda = shared_library('baton-cuda', kwargs: emulator, cpp_args: emulator_flags)
if has_nccl
  shared_library('baton-nccl', nccl_code, '../emulator/nccl.cpp', dependencies: cuda_headers, link_with: emulated_cuda)
endif
