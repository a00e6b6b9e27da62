# Do the rules help? Three second opinions for cifar10.yaml's classifier: concepts from its own
# heads, concepts from a second network, and the classes again from a network of that same cost.
name: cifar10-rules
classes: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]

data:
  path: ../../data/cifar10   # or --set data.path=/your/cifar-10-batches-py
  sample: 3000

split: {tuning: 500, calibration: 1000, repeats: 20}

models:
  - file: cifar10/sigma-0.25/main.onnx
    heads:
      - &classes {columns: 0-9, outputs: classes}
      - columns: 10-18
        outputs: &concepts
          [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]

knowledge: ../knowledge/cifar10.yaml

training:
  architecture: coarse64
  epochs: 22
  batch_size: 256
  optimizer: muon
  learning_rate: 0.006
  weight_decay: 0.1
  shift: 2
  flip: true

smoothing: {sigma: 0.25, draws: 32, keep_draws: 32}

conformal: {alpha: 0.1, radii: [0.25], methods: [quorum, colep-quorum]}

seed: 1

sweep:
  - name: heads
  - name: concepts
    models:
      - &main {file: cifar10/sigma-0.25/main.onnx, heads: [*classes]}
      - file: cifar10/sigma-0.25/concepts.onnx
        train: &small {architecture: coarse32, epochs: 3, learning_rate: 0.012}
        outputs: *concepts
  - name: ensemble
    models:
      - *main
      - file: cifar10/sigma-0.25/second.onnx
        train: *small
        activation: softmax
        outputs: [also_airplane, also_automobile, also_bird, also_cat, also_deer, also_dog,
                  also_frog, also_horse, also_ship, also_truck]
    knowledge:
      circuits:
        - name: agreement
          rules:
            - airplane => also_airplane
            - automobile => also_automobile
            - bird => also_bird
            - cat => also_cat
            - deer => also_deer
            - dog => also_dog
            - frog => also_frog
            - horse => also_horse
            - ship => also_ship
            - truck => also_truck
