trace = declare_dependency(
  link_with: static_library(
    'trace',
    'archive.cpp',
    'clocks.cpp',
    'history.cpp',
    'perfetto.cpp',
    'reader.cpp',
    'recorder.cpp',
    'replayer.cpp',
    'segment.cpp',
    'timeline.cpp',
    'what_if.cpp',
    dependencies: [cores, sim, http, json, spdlog, xxhash],
    override_options: ['optimization=1'],
  ),
  dependencies: cores,
)
