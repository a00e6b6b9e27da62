# cifar10.yaml over three seeds, and at a larger radius with the network that suits it.
extends: cifar10.yaml
seed: null

sweep:
  seeds: [1, 2, 3]   # of the noise, the attack and the splits; the networks are shared
  settings:
    - name: sigma-0.13
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.5]
      models_dir: cifar10/sigma-0.5
      training.architecture: coarse32
      training.epochs: 7
      training.learning_rate: 0.012
      training.shift: 2
