# Turns one of the paper's experiments into a single run, for the networks in ../trained.
training: {architecture: coarse32, batch_size: 128, optimizer: muon, learning_rate: 0.01, weight_decay: 0.1, shift: 2}
smoothing: {sigma: 0.25, draws: 64}
conformal: {alpha: 0.1, radii: [0.125, 0.25], methods: [quorum, colep-quorum, smoothed-cp, bincp, rcp1]}
attack: {steps: 10, draws: 4, limit: 200}
seed: 1
sweep: null
