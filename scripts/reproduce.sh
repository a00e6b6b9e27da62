#!/usr/bin/env bash
# Train (unless --trained), certify, attack and draw the paper's figures for one data set.
set -euo pipefail

usage() {
  cat <<'END'
usage: scripts/reproduce.sh gtsrb|cifar10|awa2 [options]

  --trained        use the small networks that come with colep, and fewer images and draws
  --data PATH      where the data set is (default: data/DATASET in the repository)
  --out DIR        for the runs and figures (default: runs/DATASET[-trained] in the repository)
  --models DIR     for the models to train, a folder for each sigma (default: models in that DIR)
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

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dataset='' trained='' data='' out='' models='' device=auto
overrides=()
while (($#)); do
  case $1 in
    gtsrb | cifar10 | awa2) dataset=$1 ;;
    --trained) trained=-trained ;;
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

# shellcheck source=scripts/experiment-env
. "$root/scripts/experiment-env"
out=${out:-$root/runs/$dataset$trained}
settings=(--device "$device")
[[ -z $data ]] || settings+=(--set "data.path=$(yaml_path "$data")")
if [[ $trained ]]; then
  experiment=$root/configs/trained/$dataset-paper.yaml
  [[ -f $experiment ]] || refuse "no networks for $dataset come with colep: leave out --trained"
  [[ -z $models ]] || refuse "--models is for training: leave out --trained"
else
  experiment=$root/configs/$dataset.yaml
  index=0
  for sigma in 0.25 0.5 1; do # as in each configuration's sweep
    folder=$(yaml_path "${models:-$out/models}/sigma-$sigma")
    settings+=(--set "sweep.settings.$((index++)).models_dir=$folder")
  done
fi
settings+=(${overrides[@]+"${overrides[@]}"})

[[ $trained ]] || "${PYTHON:-python3}" "$root/scripts/train.py" "$experiment" --colep "$colep" "${settings[@]}"
"$colep" run "$experiment" --out "$out/results" "${settings[@]}"
"$colep" figures "$out/results" --out "$out/figures"
