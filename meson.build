project(
  'baton',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'optimization=2',
    'debug=false',
    'b_ndebug=false',  # A broken invariant ends the process in every build.
    'warning_level=2',
    'werror=true',
    'default_library=static',
    # Each target compiles as one file, so that it parses its headers and instantiates their templates once.
    'unity=on',
    'unity_size=1000',
  ],
)

cpp = meson.get_compiler('cpp')

# The compiler must not fuse or reorder arithmetic: a token's logits depend on its prefix alone.
add_project_arguments('-ffp-contract=off', language: 'cpp')
# Designated initializers leave out the members that have defaults.
add_project_arguments('-Wshadow=local', '-Wno-missing-field-initializers', language: 'cpp')
# g++ takes each source file of a unity build for a header, where an anonymous namespace would be a mistake.
add_project_arguments('-Wno-subobject-linkage', language: 'cpp')
add_project_link_arguments(cpp.get_supported_link_arguments('-fuse-ld=mold'), language: 'cpp')

version_flag = '-DBATON_VERSION="@0@"'.format(meson.project_version())

root = include_directories('.')
threads = dependency('threads')
fmt = dependency('fmt')
json = dependency('nlohmann_json')
spdlog = dependency('spdlog')
curl = dependency('libcurl')

subdir('third_party')
subdir('messages')
subdir('config')
subdir('kernels')
gpu_modules = []
subdir('kernels/cuda')
subdir('kernels/transport')
subdir('model')
subdir('model/text')
subdir('model/hub')
subdir('actors')

# Messages are many small blocks, made on one thread and freed on another, which glibc's malloc is slow at.
# Sanitizers bring a malloc of their own.
allocator = get_option('b_sanitize') == 'none' ? dependency('jemalloc') : []

baton = executable(
  'baton',
  'actors/cli/main.cpp',
  cpp_args: version_flag,
  dependencies: [allocator, messages, fmt],
  link_with: commands,
  # The linker keeps the first copy of each template, such as std::string's, and that is this file's.
  override_options: ['optimization=1'],
  link_depends: gpu_modules,
  build_rpath: '$ORIGIN/kernels/cuda',
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir') / 'baton',
)
subdir('config/install')

if get_option('tests')
  subdir('tests')
  subdir('benchmarks')
endif
