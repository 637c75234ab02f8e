checkpoints = declare_dependency(
  link_with: static_library('checkpoints', 'checkpoints.cpp', 'head_fixtures.cpp', dependencies: [doctest, json, model], override_options: test_options),
  dependencies: model,
)

test(
  'model',
  executable(
    'model_test',
    'expert_tensors_test.cpp',
    'families_test.cpp',
    'fidelity_test.cpp',
    'formats_test.cpp',
    'group.cpp',
    'handoff_test.cpp',
    'head_loading_test.cpp',
    'head_test.cpp',
    'loading_test.cpp',
    'overflow_test.cpp',
    'quantization_test.cpp',
    'quantized_checkpoints.cpp',
    'runner_test.cpp',
    'same_bits_test.cpp',
    'sparse_loading_test.cpp',
    'sparse_same_bits_test.cpp',
    'suffix_drafters_test.cpp',
    dependencies: [doctest, json, checkpoints],
    override_options: test_options,
  ),
  timeout: 300,
)
