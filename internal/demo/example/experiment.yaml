# A whole colep experiment: copy it and change it. Paths are relative to this file,
# and any setting can be overridden, as in --set smoothing.draws=4000.
name: fashion-mnist

# The names of labels 0, 1, 2, ...
classes: [t_shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle_boot]

# Images that no model was trained on: here the first 2,000 of Fashion-MNIST's test set
# (Zalando Research; see LICENSE.fashion-mnist). A folder for each class works too.
data:
  path: images.npz

split:
  calibration: 1000   # images that set the thresholds; the rest are tested
  repeats: 20         # random splits that the figures are averaged over

# ONNX networks that take images in [0, 1] and give logits. If yours takes normalised
# images, add normalize: {mean: [...], std: [...]}.
models:
  - file: main.onnx
    outputs: classes
    train: {architecture: tiny-cnn}
  - file: concepts.onnx   # the knowledge model: a name for each of its columns
    outputs: [top, footwear, covers_legs, long_sleeves, bare_arms,
              front_opening, closed_toe, straps, high_cut]
    train: {architecture: mlp}

# "a, b => c" says that each of a and b has c. Rules are soft: their weight says how
# much they count. These are model-labelled: a language model wrote them from the
# classes' names, and each image's concept labels follow from its class.
knowledge:
  weight: 1.5
  circuits:
    - name: kind
      rules:
        - t_shirt, pullover, coat, shirt => top
        - sandal, sneaker, ankle_boot => footwear
        - trouser, dress => covers_legs
    - name: sleeves
      rules:
        - pullover, coat, shirt => long_sleeves
        - t_shirt, dress => bare_arms
    - name: detail
      rules:
        - coat, shirt => front_opening
        - sneaker, ankle_boot => closed_toe
        - sandal, bag => straps
        - ankle_boot => high_cut

smoothing:
  sigma: 0.25   # Gaussian noise on each pixel; use what the models were trained with
  draws: 1000   # noisy copies of each image: colep and rscp+ need many, and 64 do for quorum

conformal:
  alpha: 0.1             # sets should hold the true label 90% of the time...
  radii: [0.125, 0.25]   # ...after any change to the image of up to this L2 length
  methods:
    - quorum        # certified, from 32 noisy copies a query: the one to use
    - colep-quorum  # the same, with the rules applied to every copy
    - colep         # certified, with the rules: the COLEP paper's method
    - rscp+         # certified, without them: the repaired form of the paper's rival
    - cp            # ordinary conformal prediction: for clean images only

# Only scripts/train.py reads this, and each model's "train".
training:
  data: {path: /usr/share/datasets/fashion-mnist}   # Debian's dataset-fashion-mnist
  epochs: 12
  batch_size: 256
  learning_rate: 0.005
  weight_decay: 0.05

seed: 1
