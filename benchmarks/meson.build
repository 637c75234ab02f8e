google_benchmark = dependency('benchmark', required: false, disabler: true)

foreach name : ['kernel_benchmark', 'runner_benchmark']
  # This folder's `compare` would hide the standard header of that name.
  executable(name, name + '.cpp', dependencies: [google_benchmark, model], implicit_include_directories: false)
endforeach
