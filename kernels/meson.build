highway = dependency('libhwy', include_type: 'system')

kernels = declare_dependency(
  link_with: static_library(
    'kernels',
    'cpu/device.cpp',
    'cpu/picker.cpp',
    'cpu/sampler.cpp',
    'cpu/simd.cpp',
    'cpu/thread_pool.cpp',
    'dtype.cpp',
    'dummy_device.cpp',
    'gpu.cpp',
    'host_device.cpp',
    'mapping.cpp',
    'matrix.cpp',
    'plain/experts.cpp',
    'plain/latent.cpp',
    'plain/strands.cpp',
    'reference/device.cpp',
    'reference/draw.cpp',
    'reference/latent.cpp',
    cpp_args: get_option('b_sanitize') == 'none' ? [] : ['-O1'],  # scripts/sanitize optimises nothing else.
    include_directories: root,
    dependencies: [fmt, highway, threads, dependency('dl')],
  ),
  include_directories: root,
  dependencies: threads,
)
