plan = declare_dependency(
  link_with: static_library(
    'plan',
    'gpu_plan.cpp',
    'host.cpp',
    'node_info.cpp',
    'plan.cpp',
    'plan_text.cpp',
    'replanner.cpp',
    'speculation_plan.cpp',
    'tier_plan.cpp',
    cpp_args: version_flag,
    dependencies: [edges, hub, text, transport, json, spdlog, xxhash, dependency('libcrypto')],
    override_options: ['optimization=1'],
  ),
)
