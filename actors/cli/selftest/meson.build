selftest = declare_dependency(
  link_with: static_library(
    'selftest',
    'child.cpp',
    'cluster_step.cpp',
    'fixture_step.cpp',
    'gemm_timer.cpp',
    'kernel_steps.cpp',
    'least_work.cpp',
    'nccl_step.cpp',
    'selftest.cpp',
    'speed_steps.cpp',
    'step_timer.cpp',
    cpp_args: '-DBATON_SOURCE="@0@"'.format(meson.project_source_root()),
    dependencies: [clients, config, fmt, json, model],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
