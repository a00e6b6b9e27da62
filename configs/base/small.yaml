# Shrinks one of the paper's experiments for a laptop: small networks, 256 draws and one seed.
training: {architecture: small-cnn, batch_size: 128, learning_rate: 0.005, weight_decay: 0.05, shift: 2}
smoothing: {draws: 256}
attack: {draws: 8, limit: 200}
seed: 1
sweep: {seeds: null}
