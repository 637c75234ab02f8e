# shellcheck shell=bash
# Sourced by the scripts that pack baton: the files that the Debian package, the wheel and the bundle hold.

# shellcheck source=scripts/environment.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/environment.sh"

umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Installs baton as the new folder $1. Nothing installed names its prefix, so the build folder's own will do.
install_as() {
  rm -f "$build/meson-logs/install-log.txt"  # After `sudo meson install` it is root's.
  meson install -C "$build" --no-rebuild --quiet --strip --destdir "$scratch/staged" >&2
  mv "$(dirname "$(find "$scratch/staged" -type d -name bin)")" "$1"
}

# The checkpoints that `baton selftest` reads.
add_fixtures() {
  local fixtures=$1/share/baton/fixtures
  mkdir "$fixtures"
  cp -r "$root"/tests/fixtures/{llama,qwen*,deepseek_*,gpt_oss,glm_*,gemma*,bf16_error.json} "$fixtures"
  # Except for DeepSeek-V4, it reads the logits of the first 70 positions only.
  find "$fixtures" -name golden.safetensors -not -path '*/deepseek_v4_*' -exec truncate -s 150K {} +
}

# Copies the libraries named after $1. An RPATH, unlike a RUNPATH, also serves the libraries' own needs, and
# goes before LD_LIBRARY_PATH, where a GPU host often has other builds of the same libraries.
add_libraries() {
  local tree=$1 ucs
  shift
  cp -L -t "$tree/lib/baton" "$@"
  patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/baton" "$tree/bin/baton"

  # UCX looks for each module beside itself, and only then in /usr/lib, where one may be of another version. The
  # modules use the host's libraries for its hardware, such as libibverbs.
  ucs=$(printf '%s\n' "$@" | grep /libucs.so)
  mkdir "$tree/lib/baton/ucx"
  cp -L -t "$tree/lib/baton/ucx" "$(dirname "$ucs")"/ucx/*.so.0
  patchelf --force-rpath --set-rpath "\$ORIGIN" "$tree"/lib/baton/ucx/*
}

# Gives the licences of the libraries named after $1, and of the code that is compiled into the program.
add_licences() {
  local licences=$1/share/doc/baton/licences packages package
  shift
  local headers=(/usr/include/{boost/version.hpp,nlohmann/json.hpp,CLI/App.hpp})
  # dpkg knows some libraries under /lib and others under /usr/lib.
  packages=$(realpath "$@" "${headers[@]}" | sed 's|^/usr|*|' | xargs dpkg-query --search | cut -d: -f1 | sort -u)
  mkdir "$licences"
  for package in $packages; do cp "/usr/share/doc/$package/copyright" "$licences/$package"; done
  cp -rL /usr/share/common-licenses "$licences"  # Debian's copyright files refer to these.
  cp "$root"/third_party/xgrammar-*/3rdparty/dlpack/LICENSE "$licences/dlpack"
  sed '/\*\//q' "$root"/third_party/xgrammar-*/3rdparty/picojson/picojson.h >"$licences/picojson"
  {
    echo "The libraries are Debian's, unchanged but for their search paths. These commands fetch their sources:"
    xargs dpkg-query --show --showformat="apt-get source \${source:Package}=\${source:Version}\n" <<<"$packages" |
      sort -u
  } >"$licences/SOURCES"
}

# Makes the folder $1, whose bin/baton runs wherever the folder is put. The GPU modules look for NVIDIA's
# libraries in the search path $2, and then in the toolkit. The host supplies glibc, and any library named after $2.
make_portable_tree() {
  local tree=$1 nvidia_path=$2 from_host=(lib{c,m,dl,rt,pthread,resolv} "${@:3}") libraries
  install_packages patchelf
  install_as "$tree"
  # Of lib, only the GPU modules stay. The systemd unit is for a program in /usr/bin.
  mv "$tree/lib" "$scratch/lib"
  mkdir -p "$tree/lib/baton"
  find "$scratch/lib" -name 'libbaton-*.so' -exec mv -t "$tree/lib/baton" {} +
  find "$tree/lib/baton" -type f -exec patchelf --set-rpath "$nvidia_path:/usr/local/cuda/lib64" {} +

  mapfile -t libraries < <(env -u LD_LIBRARY_PATH ldd "$tree/bin/baton" | awk '$2 == "=>" { print $3 }' |
    grep -vFf <(printf '/%s.so\n' "${from_host[@]}"))
  add_libraries "$tree" "${libraries[@]}"
  add_licences "$tree" "${libraries[@]}"
  add_fixtures "$tree"
}
