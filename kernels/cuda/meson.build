# The CUDA and NCCL modules, which kernels/gpu.cpp loads.
cuda_host_code = files(
  'blas.cpp',
  'constants.cpp',
  'copier.cpp',
  'device.cpp',
  'gemm_dispatcher.cpp',
  'ipc.cpp',
  'queue.cpp',
  'runtime.cpp',
)
nccl_code = files('nccl.cpp')

# Blackwell needs 12.8.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', version: '>=12.8', required: get_option('cuda'))
has_cuda = nvcc.found()
has_nccl = false
if not has_cuda
  subdir_done()
endif

fs = import('fs')
toolkit = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']
cuda_headers = declare_dependency(compile_args: ['-isystem', toolkit / 'include'], include_directories: root)
cudart = cpp.find_library('cudart', dirs: toolkit_libraries)
cublaslt = cpp.find_library('cublasLt', dirs: toolkit_libraries)
nccl = cpp.find_library('nccl', dirs: toolkit_libraries, required: false)
has_nccl = nccl.found() and cpp.has_header('nccl.h', dependencies: cuda_headers)

nvcc_flags = ['-std=c++20', '-O2', '--expt-relaxed-constexpr', '-Xcompiler=-fPIC', '-I' + meson.project_source_root()]
# As for the host's code: the compiler could fuse a multiply and an add in one kernel and not in its twin.
nvcc_flags += '--fmad=false'
architectures = get_option('gpu_architectures')
nvidia_smi = find_program('nvidia-smi', required: false)
if architectures == [] and nvidia_smi.found()
  query = run_command(nvidia_smi, '--query-gpu=compute_cap', '--format=csv,noheader', check: false)
  foreach capability : query.returncode() == 0 ? query.stdout().split() : []
    if capability.version_compare('>=8.0') and capability.replace('.', '') not in architectures
      architectures += capability.replace('.', '')
    endif
  endforeach
endif
# The module also holds Ampere's PTX, which the driver compiles for any other GPU. Only sm_90a has the warpgroup MMA.
nvcc_flags += '-gencode=arch=compute_80,code=compute_80'
foreach architecture : architectures == [] ? ['90'] : architectures
  nvcc_flags += '-gencode=arch=compute_@0@,code=sm_@0@'.format(architecture == '90' ? '90a' : architecture)
endforeach
if get_option('werror')
  nvcc_flags += '--Werror=all-warnings'
  # The kernels are tuned for Hopper, where none may keep registers in memory. Elsewhere a few spill some bytes.
  if architectures in [[], ['90']]
    nvcc_flags += '-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error'
  endif
endif

cuda_objects = generator(
  nvcc,
  output: '@BASENAME@.o',
  depfile: '@BASENAME@.d',
  arguments: nvcc_flags + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
).process('all_kernels.cu')

module_settings = {
  'install': true,
  'install_dir': get_option('libdir') / 'baton',
  'install_rpath': ':'.join(toolkit_libraries),
  'build_rpath': ':'.join(toolkit_libraries),
}
gpu_modules += shared_library(
  'baton-cuda',
  cuda_host_code,
  cuda_objects,
  dependencies: [cuda_headers, cudart, cublaslt],
  kwargs: module_settings,
)
if has_nccl
  gpu_modules += shared_library('baton-nccl', nccl_code, dependencies: [cuda_headers, nccl], kwargs: module_settings)
endif
