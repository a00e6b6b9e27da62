#!/usr/bin/env bash
# Makes colep-VERSION-linux-ARCH[-cpu].tar.gz, and prints its path.
set -euo pipefail
shopt -s inherit_errexit

usage() {
  cat <<'END'
usage: scripts/package.sh [--cpu-only] [--out DIR]

  --cpu-only   leave out colep-gpu, so that no CUDA toolkit is needed
  --out DIR    where to put the tarball (default: dist in the repository)

Run it in a git clone. The binaries need a glibc as new as that of $CC: see docs/install.md.
END
}

root=$(cd "$(dirname "$0")/.." && pwd)
out=$root/dist cpu_only=''
while (($#)); do
  case $1 in
    --cpu-only) cpu_only=yes ;;
    --out) out=${2:?--out needs a folder} && shift ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$root"

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
tree=$staging/tree
mkdir -p "$tree/bin" "$tree/share/"{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}

# colep version comes from git.
export GOFLAGS="${GOFLAGS:-} -trimpath -buildvcs=true"
if [[ $cpu_only ]]; then
  go build -o "$tree/bin/colep" ./cmd/colep
else
  # gorgonia.org/cu names this machine's headers and libraries, which must not hide
  # those of a compiler that brings an older glibc.
  sysroot=$($(go env CC) -print-sysroot)
  if [[ $sysroot ]]; then
    export CGO_CFLAGS="${CGO_CFLAGS:--O2 -g} -idirafter /usr/include"
    export CGO_LDFLAGS="'-L$sysroot/usr/lib64' ${CGO_LDFLAGS:-}"
  fi
  scripts/build-gpu >&2
  cp bin/colep bin/colep-gpu bin/colep-gpu.test "$tree/bin"
fi
colep=$tree/bin/colep

"$colep" completion bash >"$tree/share/bash-completion/completions/colep"
"$colep" completion zsh >"$tree/share/zsh/site-functions/_colep"
"$colep" completion fish >"$tree/share/fish/vendor_completions.d/colep.fish"
scripts/third-party-notices "$tree"/bin/* >"$tree/THIRD_PARTY_NOTICES.txt"

# The scripts that build or test the sources are of no use without them.
git ls-files -z -- README.md CHANGELOG.md 'LICENSE*' configs docs python/colep scripts \
  ':!scripts/test*' ':!scripts/'{build-gpu,cuda-env,package.sh,slurm-local,third-party-notices} |
  xargs -0 cp --parents --target-directory="$tree"

glibc=$(objdump -p "$tree"/bin/* | sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -V | tail -n 1)
version=$("$colep" version)
cat >"$tree/BUILD.txt" <<END
$version
Runs on Linux with glibc ${glibc:?no glibc symbol was found in the binaries} or newer (ldd --version shows yours).
To install it, put bin on PATH; docs/install.md says more.
END
cat "$tree/BUILD.txt" >&2

read -r _ _ version _ <<<"$version"
name=colep-$version-linux-$(go env GOARCH)${cpu_only:+-cpu}
mv "$tree" "$staging/$name"
tar --create --directory="$staging" --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX \
  --mtime="@$(git log -1 --format=%ct)" "$name" | gzip --no-name >"$staging/package"
mv "$staging/package" "$out/$name.tar.gz"
echo "$out/$name.tar.gz"
