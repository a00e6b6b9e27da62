# awa2.yaml for a laptop: 64×64 images, 256 draws, one seed, and one small network for
# classes and concepts, trained from scratch. Expect far larger sets than ResNet-50's.
name: awa2-small
classes: [antelope, grizzly_bear, killer_whale, beaver, dalmatian, persian_cat, horse,
          german_shepherd, blue_whale, siamese_cat, skunk, mole, tiger, hippopotamus, leopard,
          moose, spider_monkey, humpback_whale, elephant, gorilla, ox, fox, sheep, seal,
          chimpanzee, hamster, squirrel, rhinoceros, rabbit, bat, giraffe, wolf, chihuahua, rat,
          weasel, otter, buffalo, zebra, giant_panda, deer, bobcat, pig, lion, mouse,
          polar_bear, collie, walrus, raccoon, cow, dolphin]

data:
  path: ../data/awa2   # or --set data.path=/your/Animals_with_Attributes2
  sample: 2000         # held out; the models are trained on all the others
  resize: 73
  size: 64

split: {calibration: 1000, repeats: 20}

models:
  - file: shared.onnx
    heads:
      - columns: 0-49
        outputs: classes
      - columns: 50-59
        outputs: [even_toed, odd_toed, cetacean, feline, canine, bear, musteloid, pinniped,
                  primate, rodent_or_rabbit]
      - columns: 60-64
        outputs: [fish, meat, plankton, vegetation, insects]
      - columns: 65-74
        outputs: [patches, spots, stripes, hairless, flippers, hands, hooves, longneck, horns,
                  tusks]
      - columns: 75-81
        outputs: [black, white, blue, brown, gray, orange, yellow]

knowledge: knowledge/awa2.yaml

training:
  architecture: small-cnn
  epochs: 20
  batch_size: 256
  learning_rate: 0.005
  weight_decay: 0.05
  shift: 4
  flip: true

smoothing: {draws: 256}

conformal:
  alpha: [0.05, 0.1, 0.15]
  methods: [quorum, colep-quorum, cp, smoothed-cp, rscp, rscp+, bincp, colep, colep-paper,
            colep-joint]

attack: {steps: 20, draws: 8, limit: 200}

seed: 1

# The noise is twice the radius, and each noise level has its own models.
sweep:
  settings:
    - name: sigma-0.25
      smoothing.sigma: 0.25
      conformal.radii: [0.125]
      models_dir: ../runs/awa2-small/models/sigma-0.25
    - name: sigma-0.5
      smoothing.sigma: 0.5
      conformal.radii: [0.25]
      models_dir: ../runs/awa2-small/models/sigma-0.5
    - name: sigma-1
      smoothing.sigma: 1
      conformal.radii: [0.5]
      models_dir: ../runs/awa2-small/models/sigma-1
