text = declare_dependency(include_directories: root, dependencies: [json])
