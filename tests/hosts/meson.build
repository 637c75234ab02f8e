shared_module('wrong_clock', 'wrong_clock.cpp', override_options: ['b_sanitize=none'])
