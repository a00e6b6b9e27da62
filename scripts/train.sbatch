#!/usr/bin/env bash
# Train one model in each task of a SLURM array. From the top of the repository:
#
#   colep export configs/cifar10.yaml --part training --out runs/cifar10/training
#   count=$(scripts/train.py runs/cifar10/training --list | wc -l)
#   sbatch --array=0-$((count - 1)) scripts/train.sbatch runs/cifar10/training
#
# Options given to sbatch override those below. A task that is preempted, or that
# runs out of time and is submitted again, carries on from its checkpoint.
#
#SBATCH --job-name=colep-train
#SBATCH --output=colep-train-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=2
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail

: "${1:?give the folder that colep export wrote}"
: "${SLURM_ARRAY_TASK_ID:?submit this with sbatch --array}"
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

# SLURM runs a copy of this file, so its own path does not lead to train.py.
exec "${PYTHON:-python3}" "${COLEP_SCRIPTS:-scripts}/train.py" "$@" --only "$SLURM_ARRAY_TASK_ID"
