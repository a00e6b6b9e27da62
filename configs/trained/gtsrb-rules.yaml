# Do the rules help? Three second opinions for gtsrb.yaml's classifier: concepts from its own
# heads, concepts from a second network, and the classes again from a network of that same cost.
name: gtsrb-rules
classes: [stop, priority_road, yield, road_work, keep_right, turn_left, no_entry, no_vehicles,
          speed_50, end_of_limits, speed_20, speed_120]

data:
  path: ../../data/gtsrb   # or --set data.path=/your/GTSRB
  keep: [14, 12, 13, 25, 38, 34, 17, 15, 2, 32, 0, 8]   # the classes above, in GTSRB's numbers
  size: 32

split: {tuning: 500, calibration: 973, repeats: 20}

models:
  - file: gtsrb/sigma-0.25/main.onnx
    heads:
      - &classes {columns: 0-11, outputs: classes}
      - columns: 12-24
        outputs: &concepts
          [octagon, diamond, triangle, circle, red, blue, black, blank, digits_50, digits_20,
           digits_120, arrow_right, arrow_left]

knowledge: ../knowledge/gtsrb.yaml

training:
  architecture: coarse32
  epochs: 20
  batch_size: 128
  optimizer: muon
  learning_rate: 0.01
  weight_decay: 0.1
  shift: 2

smoothing: {sigma: 0.25, draws: 32, keep_draws: 32}

conformal: {alpha: 0.1, radii: [0.25], methods: [quorum, colep-quorum]}

seed: 1

sweep:
  - name: heads
  - name: concepts
    models:
      - &main {file: gtsrb/sigma-0.25/main.onnx, heads: [*classes]}
      - file: gtsrb/sigma-0.25/concepts.onnx
        train: &small {epochs: 8}
        outputs: *concepts
  - name: ensemble
    models:
      - *main
      - file: gtsrb/sigma-0.25/second.onnx
        train: *small
        activation: softmax
        outputs: [also_stop, also_priority_road, also_yield, also_road_work, also_keep_right,
                  also_turn_left, also_no_entry, also_no_vehicles, also_speed_50,
                  also_end_of_limits, also_speed_20, also_speed_120]
    knowledge:
      circuits:
        - name: agreement
          rules:
            - stop => also_stop
            - priority_road => also_priority_road
            - yield => also_yield
            - road_work => also_road_work
            - keep_right => also_keep_right
            - turn_left => also_turn_left
            - no_entry => also_no_entry
            - no_vehicles => also_no_vehicles
            - speed_50 => also_speed_50
            - end_of_limits => also_end_of_limits
            - speed_20 => also_speed_20
            - speed_120 => also_speed_120
