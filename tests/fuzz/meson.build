# scripts/fuzz builds the same targets for libFuzzer.
test(
  'fuzz',
  executable(
    'fuzz_test',
    'fuzz_test.cpp',
    'safetensors.cpp',
    'template.cpp',
    'tokenizer.cpp',
    'tool_calls.cpp',
    'trace.cpp',
    'trace_context.cpp',
    'translation.cpp',
    'workload.cpp',
    dependencies: [doctest, clients, http, text, trace, xxhash],
    override_options: test_options,
  ),
  env: {'TMPDIR': '/dev/shm'},  # Most inputs are written to a file, which takes ten times as long on a disk.
)

# Only to give clang-tidy the file's flags.
static_library(
  'libfuzzer_entry',
  'libfuzzer.cpp',
  cpp_args: '-DBATON_FUZZ_TARGET=template_target',
  include_directories: root,
  build_by_default: false,
)
