# Do the rules help? The same method with and without them, and images and draws to tune them on.
split: {tuning: 500}
smoothing: {sigma: 0.25, draws: 32, keep_draws: 32}
conformal: {radii: [0.25], methods: [quorum, colep-quorum]}
attack: null
