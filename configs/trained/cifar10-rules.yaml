# Do the rules help? Three second opinions for the classifier at σ = 0.25: concepts from its own
# heads, concepts from a second network, and the classes again from a network of that same cost.
extends: [cifar10.yaml, ../base/rules.yaml]
name: cifar10-rules
training: {architecture: coarse64, epochs: 22, shift: 2}
data: {sample: 3000}

sweep:
  - {name: heads, models_dir: cifar10/sigma-0.25}
  - name: concepts
    models:
      - &main {file: cifar10/sigma-0.25/main.onnx, heads: [{columns: 0-9, outputs: classes}]}
      - file: cifar10/sigma-0.25/concepts.onnx
        train: &small {architecture: coarse32, epochs: 3, learning_rate: 0.012}
        outputs: [animal, vehicle, sky, water, land, four_legs, two_legs, wheels, no_legs_or_wheels]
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
