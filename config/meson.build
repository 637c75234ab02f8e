toml = dependency('tomlplusplus', include_type: 'system')

config = declare_dependency(
  link_with: static_library(
    'config',
    'config.cpp',
    'etcd.cpp',
    'nearest.cpp',
    'nodes.cpp',
    'origins.cpp',
    'otlp.cpp',
    'path.cpp',
    'reload.cpp',
    'request_defaults.cpp',
    'schema.cpp',
    'value.cpp',
    include_directories: root,
    dependencies: [toml, fmt, json],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
