#!/usr/bin/env bash
# Trains, tunes and attacks configs/few-shot, the case where rules pay, with its controls.
# Run it again to carry on. COLEP and PYTHON name the programs to use, and SEEDS the seeds.
set -euo pipefail
if (($# < 2)) || [[ $1 == -* ]]; then
  echo "usage: scripts/few-shot.sh GTSRB OUT [--set KEY=VALUE]..." >&2
  exit 2
fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=scripts/experiment-env
. "$root/scripts/experiment-env"
data=$1 out=$2
shift 2

# compare SEED CLASSIFIER HELP SETTING...: CLASSIFIER names what it learned, and HELP the experiment.
compare() {
  local seed=$1 name=$2-$3 experiment=$root/configs/few-shot/$3.yaml second=concepts
  local folder=$out/seed-$seed
  [[ $3 == rules ]] || second=$2-second
  local settings=(--set "name=$name" --set "seed=$seed" --set "training.seed=$seed" --set "data.path=$(yaml_path "$data")"
    --set "models.0.file=$(yaml_path "$folder/$2.onnx")" --set "models.1.file=$(yaml_path "$folder/$second.onnx")" "${@:4}")
  "${PYTHON:-python3}" "$root/scripts/train.py" "$experiment" --colep "$colep" "${settings[@]}"
  if [[ ! -f $folder/$name.yaml ]]; then
    "$colep" tune "$experiment" --draws 32 "${settings[@]}" >"$folder/$name.partial"
    mv "$folder/$name.partial" "$folder/$name.yaml"
  fi
  "$colep" run "$folder/$name.yaml" --out "$folder/$name"
  runs+=("$folder/$name")
}

runs=()
for seed in ${SEEDS:-1 2 3}; do
  compare "$seed" twelve rules "$@"
  compare "$seed" twelve ensemble "$@"
  compare "$seed" all rules --set models.0.train=null "$@"
  compare "$seed" all ensemble --set models.0.train=null --set models.1.train=null "$@"
done
"$colep" figures "${runs[@]}" --out "$out/figures"
