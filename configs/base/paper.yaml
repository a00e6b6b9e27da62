# What the paper's three experiments share. It has a network for each class and concept; here each
# circuit has one. In each sweep the noise is twice the radius, and each noise level has its own models.
split: {calibration: 1000, repeats: 20}
smoothing: {draws: 100000}
conformal:
  alpha: [0.05, 0.1, 0.15]
  methods: [quorum, colep-quorum, cp, smoothed-cp, rscp, rscp+, bincp, colep, colep-paper, colep-joint,
            {name: rscp-paper, certificate: rscp, calibration: paper}]   # the paper's measure, with no rules
attack: {steps: 20, draws: 32}
sweep: {seeds: [1, 2, 3]}   # of the noise, the attack and the splits; the models are shared
