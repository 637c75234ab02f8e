shared_library('nvidia-ml', 'fake_nvml.cpp', soversion: '1')

test(
  'redact',
  executable('redact_test', 'redact_test.cpp', dependencies: [doctest, cores], override_options: test_options),
)

test(
  'monitor',
  executable('monitor_test', 'drafts_test.cpp', dependencies: [doctest, monitor, json], override_options: test_options),
)
