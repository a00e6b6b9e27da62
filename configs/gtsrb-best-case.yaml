# The paper's best case: a network of its own for each circuit, against as many classifiers.
# Train it with scripts/train.py, and then run it.
extends: [gtsrb.yaml, base/trained.yaml]
data: {sample: 1500}
training: {epochs: 6}
smoothing: {sigma: 0.5, draws: 512}
conformal: {radii: [0.25], methods: [rscp+, colep, quorum, colep-quorum]}
attack: null

sweep:
  - {name: circuits, models_dir: &models ../runs/gtsrb-best-case/models}
  - name: ensemble
    models_dir: *models
    models:
      - {file: main.onnx, outputs: classes}
      - file: second.onnx
        activation: softmax
        outputs: [stop.2, priority_road.2, yield.2, road_work.2, keep_right.2, turn_left.2, no_entry.2,
                  no_vehicles.2, speed_50.2, end_of_limits.2, speed_20.2, speed_120.2]
      - file: third.onnx
        activation: softmax
        outputs: [stop.3, priority_road.3, yield.3, road_work.3, keep_right.3, turn_left.3, no_entry.3,
                  no_vehicles.3, speed_50.3, end_of_limits.3, speed_20.3, speed_120.3]
      - file: fourth.onnx
        activation: softmax
        outputs: [stop.4, priority_road.4, yield.4, road_work.4, keep_right.4, turn_left.4, no_entry.4,
                  no_vehicles.4, speed_50.4, end_of_limits.4, speed_20.4, speed_120.4]
    knowledge:
      circuits:
        - rules: [stop => stop.2, priority_road => priority_road.2, yield => yield.2, road_work => road_work.2,
                  keep_right => keep_right.2, turn_left => turn_left.2, no_entry => no_entry.2,
                  no_vehicles => no_vehicles.2, speed_50 => speed_50.2, end_of_limits => end_of_limits.2,
                  speed_20 => speed_20.2, speed_120 => speed_120.2]
        - rules: [stop => stop.3, priority_road => priority_road.3, yield => yield.3, road_work => road_work.3,
                  keep_right => keep_right.3, turn_left => turn_left.3, no_entry => no_entry.3,
                  no_vehicles => no_vehicles.3, speed_50 => speed_50.3, end_of_limits => end_of_limits.3,
                  speed_20 => speed_20.3, speed_120 => speed_120.3]
        - rules: [stop => stop.4, priority_road => priority_road.4, yield => yield.4, road_work => road_work.4,
                  keep_right => keep_right.4, turn_left => turn_left.4, no_entry => no_entry.4,
                  no_vehicles => no_vehicles.4, speed_50 => speed_50.4, end_of_limits => end_of_limits.4,
                  speed_20 => speed_20.4, speed_120 => speed_120.4]
