# The paper's Table I, Figure 2 and Figure 3, for scripts/reproduce.sh cifar10 --trained.
extends: [cifar10.yaml, ../base/paper-trained.yaml]
data: {sample: 1500}
smoothing: {draws: 1024}
training: {architecture: coarse32, epochs: 7, learning_rate: 0.012, shift: 2}

sweep:
  - smoothing.sigma: 0.25
    conformal.radii: [0.125]
    models_dir: cifar10/sigma-0.25
    training.architecture: coarse64
    training.epochs: 22
    training.learning_rate: 0.006
  - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: cifar10/sigma-0.5}
  - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: cifar10/sigma-1}
  - name: no-noise   # Standard CP
    conformal.radii: [0.125, 0.25, 0.5]
    conformal.methods: [cp]
    models_dir: cifar10/no-noise
    training.sigma: 0
    training.epochs: 3
