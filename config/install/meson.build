# What is installed besides the program and its GPU modules.

data = get_option('datadir') / 'baton'
documents = get_option('datadir') / 'doc/baton'
source = meson.project_source_root()

foreach example : ['local', 'mixed', 'tp4', 'three-nodes', 'three-fronts', 'gpu', 'deepseek-v4-flash']
  configure_file(
    input: [source / 'config' / example + '.toml', 'example-ending.toml'],
    output: example + '.toml',
    # An example that ends in a [cluster] table of its own keeps that one header.
    command: ['awk', '!($1 == "[cluster]" && seen++)', '@INPUT@'],
    capture: true,
    install_dir: data,
  )
endforeach
foreach shape : ['llama-3.1-8b', 'smollm2-135m', 'deepseek-v4-flash', 'deepseek-v4-cut', 'deepseek-v4-narrow']
  install_data('../shapes' / shape / 'config.json', '../shapes/tokenizer.json', install_dir: data / 'shapes' / shape)
endforeach
install_data(source / 'benchmarks/peers/torch_peer.py', install_dir: data)
install_data(source / 'benchmarks/lib/__init__.py', source / 'benchmarks/lib/shape.py', install_dir: data / 'lib')
install_subdir('../monitoring', install_dir: data)

# service.toml is not installed into /etc, where it would replace the operator's own config.
install_data('service.toml', install_dir: data)
install_data('many-hosts.conf', 'slurm.sh', 'kubernetes.yaml', install_dir: data)
install_data('baton.service', install_dir: 'lib/systemd/system')

install_subdir(source / 'docs', install_dir: documents)
install_data(source / 'README.md', source / 'CHANGELOG.md', source / 'LICENSE', install_dir: documents)
install_data(xgrammar_notice, rename: 'NOTICE.xgrammar', install_dir: documents)
