shared_library('nvidia-ml', 'fake_nvml.cpp', soversion: '1')
