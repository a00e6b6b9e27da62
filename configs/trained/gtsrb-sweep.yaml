# gtsrb.yaml over three seeds, and over the noise that the network was trained with.
extends: gtsrb.yaml
seed: null

sweep:
  seeds: [1, 2, 3]   # of the noise, the attack and the splits; the networks are shared
  settings:
    - name: sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.5]
      models_dir: gtsrb/sigma-0.5
      training.epochs: 12
    - name: no-noise   # Standard CP, as in the published Table I
      smoothing.draws: 1
      conformal.radii: [0.125, 0.25, 0.5]
      conformal.methods: [cp]
      models_dir: gtsrb/no-noise
      training.sigma: 0
      training.epochs: 3
