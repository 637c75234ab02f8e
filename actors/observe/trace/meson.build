trace = declare_dependency(
  link_with: static_library(
    'trace',
    'archive.cpp',
    'clocks.cpp',
    'perfetto.cpp',
    'reader.cpp',
    'recorder.cpp',
    'replayer.cpp',
    'segment.cpp',
    'timeline.cpp',
    dependencies: [cores, http, json, spdlog, xxhash],
    override_options: ['optimization=1'],
  ),
  dependencies: cores,
)
