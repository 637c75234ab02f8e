# shellcheck shell=bash
# Sourced by the other scripts: where things are, and how to install and configure what they need.

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build=$(realpath -m "${BATON_BUILD:-$root/build}")
venv=$(realpath -m "${BATON_VENV:-$root/.venv}")

# Meson uses ccache where it is installed. This spares it a run of the preprocessor for each miss.
export CCACHE_DEPEND=1

is_debian_12() {
  grep -qsx VERSION_CODENAME=bookworm /etc/os-release
}

# Debian 12's default Boost is 1.74, which is too old. Debian 13's will do.
boost_version=
if is_debian_12; then boost_version=1.81; fi

server_packages=(
  g++ mold meson ninja-build patch pkg-config ca-certificates python3-venv
  libcaf-dev libprotobuf-dev protobuf-compiler libucx-dev libhwy-dev "libboost$boost_version-dev"
  nlohmann-json3-dev libtomlplusplus-dev libcli11-dev libspdlog-dev libfmt-dev
  libcurl4-openssl-dev libssl-dev libpcre2-dev libutf8proc-dev libedit-dev libxxhash-dev libjemalloc-dev
  libsystemd-dev
)
test_packages=(doctest-dev libbenchmark-dev "libboost-context$boost_version-dev" dpkg-dev patchelf python3-wheel
  iproute2 nftables etcd-server etcd-client openssl mmdebstrap debian-archive-keyring)
# shellcheck disable=SC2034  # scripts/lint and .ci/run read it.
lint_packages=(git clang-22 clang-tidy-22 shellcheck python3-venv)
if is_debian_12; then lint_packages+=(clang-format); fi

say() {
  echo "baton: $*" >&2
}

fail() {
  say "$@"
  exit 1
}

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian, so install the equivalents of these yourself: $*"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Abbrev}' "$package" 2>/dev/null) != *[ih]i* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID == 0)); then
    say "installing ${missing[*]}"
  elif command -v sudo >/dev/null; then
    say "using sudo to install ${missing[*]}"
    as_root=(sudo)
  else
    fail "packages are missing and there is no sudo; as root, run: apt-get install ${missing[*]}"
  fi
  "${as_root[@]}" apt-get update -qq >&2 || say "could not refresh every package list; trying those at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# Prometheus is only unpacked, since installing it would start a service.
install_monitoring_tools() {
  install_packages chromium
  [[ ! -x $build/prometheus/usr/bin/prometheus ]] || return 0
  say "unpacking Debian's Prometheus into $build/prometheus"
  local folder=$build/prometheus
  local own_lists=(-qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache" -o APT::Sandbox::User=root)
  mkdir -p "$folder"/{lists/partial,cache}
  apt-get "${own_lists[@]}" update >&2 || say "could not refresh every package list; trying those at hand"
  local packages=(prometheus)
  is_debian_12 || packages+=(promtool)
  (cd "$folder" && apt-get "${own_lists[@]}" download "${packages[@]}") >&2
  find "$folder" -maxdepth 1 -name '*.deb' -exec dpkg-deb --extract {} "$folder" \;
}

# A Debian 13 with Python and nothing of the build's, for the wheel's test. Only root can enter it.
make_bare_root() {
  local folder=$build/debian-13
  if [[ -d $folder ]] || ! unshare --mount true 2>/dev/null; then return; fi
  say "bootstrapping Debian 13 into $folder"
  rm -rf --one-file-system "$folder.partial"
  # What mmdebstrap mounts is in a namespace of its own, so none of it stays, however it ends.
  unshare --mount --propagation private mmdebstrap --quiet --variant=apt --include=python3-venv \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$folder.partial" >&2
  mv "$folder.partial" "$folder"
}

# Brings the virtual environment up to date with requirements-dev.txt.
install_python_packages() {
  local wanted=$root/requirements-dev.txt installed=$venv/installed-requirements.txt
  if cmp --silent "$wanted" "$installed"; then return; fi
  say "installing the Python test tools into $venv"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --requirement "$wanted" >&2
  cp "$wanted" "$installed"
}

# Unpacks the source distributions that third_party/requirements.txt names, with pip as the only tool.
fetch_sources() {
  local wanted=$root/third_party/requirements.txt unpacked=$root/third_party/unpacked.txt scratch archive
  if cmp --silent "$wanted" "$unpacked"; then return; fi
  say "fetching XGrammar's sources into $root/third_party"
  scratch=$(mktemp -d)
  /usr/bin/python3 -m venv "$scratch/venv"
  "$scratch/venv/bin/pip" download --quiet --no-deps --no-binary xgrammar --requirement "$wanted" --dest "$scratch" >&2
  for archive in "$scratch"/*.tar.gz; do
    tar -C "$root/third_party" --no-same-owner -xzf "$archive" \
      --wildcards --no-wildcards-match-slash '*/'{LICENSE,NOTICE,cpp,include,3rdparty/{dlpack,picojson}}
  done
  rm -rf "$scratch"
  cp "$wanted" "$unpacked"
}

# One job for each core, while each can have the 1.5 GB that the largest files need to compile.
job_count() {
  local cores memory_kb limit
  cores=$(nproc)
  memory_kb=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo)
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit =~ ^[0-9]+$ ]] && ((limit / 1024 < memory_kb)); then memory_kb=$((limit / 1024)); fi
  local fit=$((memory_kb / 1500000))
  echo "${BATON_JOBS:-$((fit < 1 ? 1 : fit < cores ? fit : cores))}"
}

# Leaves an existing build folder as it is, so that serving and testing can share one.
configure_server() {
  install_packages "${server_packages[@]}"
  fetch_sources
  [[ -f $build/build.ninja ]] || meson setup -Dtests=false "$build" "$root" >&2
}

configure_tests() {
  install_packages "${server_packages[@]}" "${test_packages[@]}"
  fetch_sources
  if [[ ! -f $build/build.ninja ]]; then
    meson setup "$build" "$root" >&2
  elif [[ $(meson introspect --tests "$build") == '[]' ]]; then
    meson setup --reconfigure -Dtests=true "$build" "$root" >&2
  fi
  compile build.ninja >/dev/null || compile build.ninja
}

# Builds the named targets, or all of them.
compile() {
  ninja -C "$build" -j "$(job_count)" "$@"
}

# Builds every target, and meanwhile installs the tools that the tests run.
build_everything() {
  configure_tests
  (
    install_python_packages
    install_monitoring_tools
    make_bare_root
  ) &
  local installing=$!
  compile || { wait; exit 1; }
  wait "$installing"
}

# Runs the configure function $1, and builds the other arguments with machine code for every supported GPU.
compile_release() {
  [[ -z ${BATON_AS_BUILT:-} ]] || return 0
  "$1"
  meson configure "$build" -Dgpu_architectures=80,90,100,120 >&2
  compile "${@:2}" >&2
}
