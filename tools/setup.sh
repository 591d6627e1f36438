#!/usr/bin/env bash
# Installs what is missing, and says so first.
#
#   tools/setup.sh [--dry-run] [build] [toolkit] [test] [lint] [sanitize]     by default: build
#
# `toolkit` asks the built kirc whether it finds libdevice, so it comes after the build.
set -euo pipefail
cd "$(dirname "$0")/.."

data="${XDG_DATA_HOME:-$HOME/.local/share}/kirc"
conda_prefix="$data/tools"
export PATH="$conda_prefix/bin:$PATH"

declare -A from_apt=(
  [build]="g++ cmake ninja-build ccache lld llvm-22-dev libzstd-dev zlib1g-dev libpng-dev libcli11-dev
           libboost-context-dev libgtest-dev libgmock-dev pkg-config python3-dev python3-venv"
  [lint]="clang-format-22 clang-tidy-22"
  [sanitize]="clang-22 libclang-rt-22-dev"
)
# The compiler comes from the same place as LLVM, so that their C++ runtimes agree.
declare -A from_conda=(
  [build]="gxx cmake ninja ccache lld=22 llvmdev=22.1 zstd zlib libxml2-devel libpng cli11 libboost-devel gtest gmock
           pkg-config python=3.12"
  [lint]="clang-format=22 clang-tools=22"
  [sanitize]="clangxx=22 compiler-rt=22"
)

dry_run=false
if [[ ${1:-} == --dry-run ]]; then
  dry_run=true
  shift
fi

# Fails in a dry run, so that the caller stops there.
announce() {
  echo "setup: installing $*"
  ! $dry_run
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

apt_offers() {
  apt-get install --simulate "$@" >/dev/null 2>&1
}

explain_refusal() {
  local package
  for package; do
    apt_offers "$package" || echo "setup: apt cannot install $package"
  done
  if grep -qsx VERSION_CODENAME=bookworm /etc/os-release && [[ $(apt-cache policy) != *bookworm-security* ]]; then
    echo "setup: Debian 12 has LLVM 22 in its bookworm-security suite; add that to apt's sources, and run this again"
  fi
}

install_with_apt() {
  command -v apt-get >/dev/null && [[ ! -d $conda_prefix ]] || return 1
  local package missing=()
  for package in ${from_apt[$1]}; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "setup: there is no sudo; as root, this would do: apt-get install ${missing[*]}"
    return 1
  fi
  announce "from apt: ${missing[*]}" || return 0
  as_root apt-get update -qq || true # one broken source should not hide the others
  if ! apt_offers "${missing[@]}"; then
    explain_refusal "${missing[@]}"
    return 1
  fi
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" || exit
}

install_with_conda() {
  local done_file="$conda_prefix/.has-$1" conda action=create packages
  [[ $(cat "$done_file" 2>/dev/null) != "${from_conda[$1]}" ]] || return 0
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "setup: to take the packages from conda-forge, install micromamba, mamba or conda, and run this again" >&2
    exit 1
  fi
  announce "from conda-forge, in $conda_prefix: ${from_conda[$1]}" || return 0
  [[ ! -d $conda_prefix/conda-meta ]] || action=install
  read -ra packages <<<"${from_conda[$1]//$'\n'/ }"
  "$conda" "$action" --yes --quiet --prefix "$conda_prefix" --override-channels --channel conda-forge "${packages[@]}"
  echo "${from_conda[$1]}" >"$done_file"
}

make_venv() {
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
}

install_python_packages() {
  local done_file
  done_file=".venv/.has-${1//\//-}"
  ! cmp -s "$1" "$done_file" || return 0
  announce "in .venv: $(grep -v '^#' "$1" | paste -sd ' ')" || return 0
  make_venv
  .venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
  cp "$1" "$done_file"
}

install_libdevice() {
  local answer
  answer=$(build/bin/kirc - -o /dev/null 2>&1 <<<'kernel k(x: f32[:]) { x[0] = sin(x[0]) }' || true)
  [[ $answer == *"cannot find libdevice"* ]] || return 0
  announce "NVIDIA's nvidia-nvvm wheel, for libdevice and libNVVM, in $data/cuda" || return 0
  make_venv
  .venv/bin/pip install --quiet --disable-pip-version-check --target "$data/cuda" 'nvidia-nvvm==13.0.*'
}

for part in "${@:-build}"; do
  case $part in
    build) install_with_apt build || install_with_conda build ;;
    toolkit) install_libdevice ;;
    test) install_python_packages tests/requirements.txt ;;
    lint)
      install_with_apt lint || install_with_conda lint
      install_python_packages tools/lint-requirements.txt
      ;;
    sanitize) install_with_apt sanitize || install_with_conda sanitize ;;
    *)
      echo "usage: tools/setup.sh [--dry-run] [build] [toolkit] [test] [lint] [sanitize]" >&2
      exit 2
      ;;
  esac
done
