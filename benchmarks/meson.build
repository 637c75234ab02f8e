# Keeps this folder off the include path, where the script `compare` would hide the standard <compare> header.
benchmark_settings = {'implicit_include_directories': false}
google_benchmark = dependency('benchmark', required: false, disabler: true)

foreach name : ['kernel_benchmark', 'runner_benchmark']
  executable(name, 'micro' / name + '.cpp', dependencies: [google_benchmark, model], kwargs: benchmark_settings)
endforeach

executable('divergence', 'micro/divergence.cpp', dependencies: [fmt, model], kwargs: benchmark_settings)
executable(
  'machine_limits',
  'micro/machine_limits.cpp',
  cpp_args: '-march=native',
  dependencies: [fmt, highway, json, kernels],
  kwargs: benchmark_settings,
)

executable(
  'device_benchmark',
  'micro/device_benchmark.cpp',
  dependencies: [fmt, model, selftest],
  build_rpath: '$ORIGIN/../kernels/cuda',
  kwargs: benchmark_settings,
)

executable('step_benchmark', 'micro/step_benchmark.cpp', dependencies: [fmt, json, model, selftest], kwargs: benchmark_settings)
executable('tokenizer_benchmark', 'micro/tokenizer_benchmark.cpp', dependencies: [google_benchmark, text], kwargs: benchmark_settings)
executable('index_benchmark', 'micro/index_benchmark.cpp', dependencies: [google_benchmark, cores], kwargs: benchmark_settings)
executable('routing_benchmark', 'micro/routing_benchmark.cpp', dependencies: [clients, sim], kwargs: benchmark_settings)
executable('scale_benchmark', 'micro/scale_benchmark.cpp', dependencies: [allocator, clients, sim], kwargs: benchmark_settings)
