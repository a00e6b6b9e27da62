#!/usr/bin/env bash
# Train, certify, attack and draw the paper's figures for one data set.
set -euo pipefail

usage() {
  cat <<'END'
usage: scripts/reproduce.sh gtsrb|cifar10|awa2 [options]

  --small          the laptop version
  --data PATH      where the data set is (default: data/DATASET in the repository)
  --out DIR        for the runs and figures (default: runs/DATASET[-small] in the repository)
  --models DIR     for the models, a folder for each sigma (default: models in that DIR)
  --device DEVICE  auto (the default), cpu, cuda or cuda:N
  --set KEY=VALUE  override a setting; repeatable

Run it again to carry on after an interruption. COLEP and PYTHON name the programs to use.
END
}

refuse() {
  echo "reproduce.sh: $1" >&2
  usage >&2
  exit 2
}

# colep reads a setting as YAML, and a path in it as relative to the experiment file.
yaml_path() {
  local path=$1 quote="'"
  [[ $path == /* || $path == \~/* ]] || path=$PWD/$path
  echo "'${path//$quote/$quote$quote}'"
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dataset='' size='' data='' out='' models='' device=auto
overrides=()
while (($#)); do
  case $1 in
    gtsrb | cifar10 | awa2) dataset=$1 ;;
    --small) size=-small ;;
    -h | --help) usage && exit ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --data | --out | --models | --device | --set)
      (($# > 1)) || refuse "$1 needs a value"
      case $1 in
        --data) data=$2 ;;
        --out) out=$2 ;;
        --models) models=$2 ;;
        --device) device=$2 ;;
        --set) overrides+=(--set "$2") ;;
      esac
      shift
      ;;
    *) refuse "unknown argument $1" ;;
  esac
  shift
done
[[ $dataset ]] || refuse "name a data set"

experiment=$root/configs/$dataset$size.yaml
out=${out:-$root/runs/$dataset$size}
settings=()
[[ -z $data ]] || settings+=(--set "data.path=$(yaml_path "$data")")
index=0
for sigma in 0.25 0.5 1; do # as in each configuration's sweep
  folder=$(yaml_path "${models:-$out/models}/sigma-$sigma")
  settings+=(--set "sweep.settings.$((index++)).models_dir=$folder")
done
settings+=(${overrides[@]+"${overrides[@]}"})

colep=${COLEP:-$(command -v colep || true)}
if [[ -z $colep ]]; then
  colep=$root/bin/colep
  (cd "$root" && go build -o "$colep" ./cmd/colep)
fi

"${PYTHON:-python3}" "$root/scripts/train.py" "$experiment" --colep "$colep" --device "$device" "${settings[@]}"
"$colep" run "$experiment" --out "$out/results" --device "$device" "${settings[@]}"
"$colep" figures "$out/results" --out "$out/figures"
