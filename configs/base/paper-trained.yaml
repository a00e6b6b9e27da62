# The paper's methods at a scale for two cores. Each data set adds its networks, at twice the radius's noise.
smoothing: {sigma: null}
conformal:
  radii: null
  methods: [smoothed-cp, rscp, rscp+, colep, colep-paper, quorum,
            {name: rscp-paper, certificate: rscp, calibration: paper}]   # the paper's measure, with no rules
attack: {steps: 20, limit: 400}
