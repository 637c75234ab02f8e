# This folder's `compare` would hide the standard header of that name.
benchmark_settings = {'implicit_include_directories': false}
google_benchmark = dependency('benchmark', required: false, disabler: true)

foreach name : ['kernel_benchmark', 'runner_benchmark']
  executable(name, name + '.cpp', dependencies: [google_benchmark, model], kwargs: benchmark_settings)
endforeach

executable('int8_divergence', 'int8_divergence.cpp', dependencies: [fmt, model], kwargs: benchmark_settings)
executable(
  'machine_limits',
  'machine_limits.cpp',
  cpp_args: '-march=native',
  dependencies: [fmt, highway, kernels],
  kwargs: benchmark_settings,
)

executable(
  'device_benchmark',
  'device_benchmark.cpp',
  dependencies: [fmt, model, selftest],
  build_rpath: '$ORIGIN/../kernels/cuda',
  kwargs: benchmark_settings,
)

executable('tokenizer_benchmark', 'tokenizer_benchmark.cpp', dependencies: [google_benchmark, text], kwargs: benchmark_settings)
executable('index_benchmark', 'index_benchmark.cpp', dependencies: [google_benchmark, cores], kwargs: benchmark_settings)
executable('routing_benchmark', 'routing_benchmark.cpp', dependencies: [bench, sim], kwargs: benchmark_settings)
executable('scale_benchmark', 'scale_benchmark.cpp', dependencies: [allocator, bench, sim], kwargs: benchmark_settings)
