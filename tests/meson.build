# Test code is not optimised: it builds in a third of the time, and the code under test still is.
test_options = ['optimization=0']

doctest = declare_dependency(
  link_with: static_library('doctest_main', 'harness/main.cpp', override_options: test_options),
  include_directories: root,
  compile_args: [
    '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
    '-DBATON_FIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  ],
)

subdir('config')
subdir('model')
subdir('model/hub')
subdir('model/text')
subdir('model/text/grammar')
subdir('kernels')
subdir('kernels/cuda')
subdir('kernels/transport')
subdir('actors/rank')
subdir('actors/front')
subdir('actors/node')
subdir('actors/observe')
subdir('actors/sim')
subdir('chaos')
subdir('fuzz')
