shared_module('writable_weights', 'writable_weights.cpp', override_options: ['b_sanitize=none'])
