configure_file(
  input: 'status_page.hpp.in',
  output: 'status_page.hpp',
  configuration: {'page': import('fs').read('status.html')},
)

monitor = declare_dependency(
  link_with: static_library(
    'monitor',
    'admin_server.cpp',
    'bottlenecks.cpp',
    'broken_parts.cpp',
    'exposition.cpp',
    'findings.cpp',
    'gateways.cpp',
    'gpu_readings.cpp',
    'history.cpp',
    'metrics.cpp',
    'pages.cpp',
    'report.cpp',
    'sglang_metrics.cpp',
    'sglang_pages.cpp',
    'symptoms.cpp',
    'tenants.cpp',
    'wrong_bits.cpp',
    dependencies: [trace, http, json],
    override_options: ['optimization=1'],
  ),
  dependencies: trace,
)
