# Only Boost's headers are used.
boost = dependency('boost', version: '>=1.81', include_type: 'system')

http_dependencies = [text, fmt, json, spdlog, threads]

http = declare_dependency(
  link_with: static_library(
    'http',
    'answer.cpp',
    'api_error.cpp',
    'completion.cpp',
    'connection.cpp',
    'event_loop.cpp',
    'fields.cpp',
    'json_text.cpp',
    'logprobs.cpp',
    'prompt.cpp',
    'request.cpp',
    'request_reader.cpp',
    'response.cpp',
    'routes.cpp',
    'server.cpp',
    'stop_matcher.cpp',
    'unsupported.cpp',
    'worker_pool.cpp',
    include_directories: root,
    dependencies: http_dependencies + [boost],
  ),
  include_directories: root,
  dependencies: http_dependencies,
)
