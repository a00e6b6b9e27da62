# The paper's Table I, Figure 2 and Figure 3, for scripts/reproduce.sh gtsrb --trained.
extends: [gtsrb.yaml, ../base/paper-trained.yaml]
data: {sample: 1500}
smoothing: {draws: 512}
training: {architecture: coarse32, epochs: 12}

sweep:
  - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: gtsrb/sigma-0.25, training.epochs: 20}
  - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: gtsrb/sigma-0.5}
  - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: gtsrb/sigma-1}
  - name: no-noise   # Standard CP
    conformal.radii: [0.125, 0.25, 0.5]
    conformal.methods: [cp]
    models_dir: gtsrb/no-noise
    training.sigma: 0
    training.epochs: 3
