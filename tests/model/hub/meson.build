executable('fetch_model', 'fetch_model.cpp', dependencies: hub, override_options: test_options)
