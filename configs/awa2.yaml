# The paper's AwA2 experiment: ResNet-50 at 224×224, 100,000 draws. It needs a cluster.
extends: base/paper.yaml
name: awa2
classes: [antelope, grizzly_bear, killer_whale, beaver, dalmatian, persian_cat, horse,
          german_shepherd, blue_whale, siamese_cat, skunk, mole, tiger, hippopotamus, leopard,
          moose, spider_monkey, humpback_whale, elephant, gorilla, ox, fox, sheep, seal,
          chimpanzee, hamster, squirrel, rhinoceros, rabbit, bat, giraffe, wolf, chihuahua, rat,
          weasel, otter, buffalo, zebra, giant_panda, deer, bobcat, pig, lion, mouse,
          polar_bear, collie, walrus, raccoon, cow, dolphin]

data:
  path: ../data/awa2   # or --set data.path=/your/Animals_with_Attributes2
  sample: 2000         # held out; the models are trained on all the others
  resize: 256
  size: 224

models:
  - file: main.onnx
    normalize: &imagenet {mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]}
    outputs: classes
  - file: superclass.onnx
    normalize: *imagenet
    outputs: [even_toed, odd_toed, cetacean, feline, canine, bear, musteloid, pinniped, primate,
              rodent_or_rabbit]
  - file: diet.onnx
    normalize: *imagenet
    outputs: [fish, meat, plankton, vegetation, insects]
  - file: appearance.onnx
    normalize: *imagenet
    outputs: [patches, spots, stripes, hairless, flippers, hands, hooves, longneck, horns,
              tusks]
  - file: fur_colour.onnx
    normalize: *imagenet
    outputs: [black, white, blue, brown, gray, orange, yellow]

knowledge: knowledge/awa2.yaml

training: {architecture: resnet50, weights: imagenet, epochs: 15, batch_size: 64, optimizer: sgd,
           learning_rate: 0.005, weight_decay: 0.0001, shift: 16, flip: true}

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/awa2/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/awa2/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/awa2/models/sigma-1}
