chat = declare_dependency(
  link_with: static_library(
    'chat',
    'chat.cpp',
    'client.cpp',
    'event_parser.cpp',
    'line_editor.cpp',
    include_directories: root,
    dependencies: [curl, fmt, json, dependency('libedit', include_type: 'system')],
    override_options: ['optimization=1'],
  ),
  include_directories: root,
)
