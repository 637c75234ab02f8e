google_benchmark = dependency('benchmark', required: false, disabler: true)

foreach name : ['kernel_benchmark', 'runner_benchmark']
  executable(name, name + '.cpp', dependencies: [google_benchmark, model], build_by_default: false)
endforeach
