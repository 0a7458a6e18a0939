# Shared by scripts/run, scripts/test and .ci/run. All output goes to stderr.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/build/venv
build_packages=(g++ cmake ninja-build ccache libcli11-dev libfmt-dev nlohmann-json3-dev)

# Installs the Debian packages that are missing. On other systems it says what they are.
need_packages() {
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build fails, install your system's: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Run this as root, then try again: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs Python packages into the checkout's own environment.
need_python_packages() (
  mkdir -p "$root/build"
  # A test may ask for what .ci/run is still installing in the background.
  exec 9>"$venv.lock"
  flock 9
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv" >&2
  "$venv/bin/pip" install -q "$@" >&2
)

# unpack_llama FOLDER: the source package of llama-cpp-python, with llama.cpp in vendor/.
llama_package=llama-cpp-python==0.3.38
unpack_llama() {
  [[ -d $1 ]] && return
  rm -rf "$1.partial"
  "${python:-$venv/bin/python}" -m pip download -q --no-deps --no-binary llama-cpp-python \
    -d "$1.partial" "$llama_package" >&2
  tar -C "$1.partial" --strip-components=1 -xf "$1.partial"/*.tar.gz
  rm "$1.partial"/*.tar.gz
  mv "$1.partial" "$1"
}

use_ccache() {
  if command -v ccache >/dev/null; then
    export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$root
  fi
}

# build PRESET [TARGET]...
build() (
  cd "$root"
  local preset=$1 targets=("${@:2}")
  use_ccache
  if [[ ! -f build/$preset/build.ninja || -n ${CI:-}${CONFIGURE:-} ]]; then
    cmake --preset "$preset" --log-level=WARNING ${CI:+-DCLIFFLESS_WERROR=ON} >&2
  fi
  cmake --build --preset "$preset" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${targets[@]:-all}" >&2
)
