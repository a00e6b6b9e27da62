# cifar100-animals.yaml with a second classifier in place of the attributes' network, at the same cost.
name: cifar100-ensemble
classes: [beaver, chimpanzee, cow, dolphin, elephant, fox, grizzly_bear, hamster, humpback_whale,
          leopard, lion, mouse, otter, rabbit, raccoon, seal, skunk, squirrel, tiger, wolf]

data:
  path: ../../data/cifar100   # or --set data.path=…: class folders under train/ and test/
  keep: [beaver, chimpanzee, cattle, dolphin, elephant, fox, bear, hamster, whale, leopard, lion,
         mouse, otter, rabbit, raccoon, seal, skunk, squirrel, tiger, wolf]

split: {tuning: 500, calibration: 750, repeats: 20}

models:
  - {file: cifar100-animals/sigma-0.25/main.onnx, outputs: classes}
  - file: cifar100-animals/sigma-0.25/second.onnx
    activation: softmax
    outputs: [also_beaver, also_chimpanzee, also_cow, also_dolphin, also_elephant, also_fox,
              also_grizzly_bear, also_hamster, also_humpback_whale, also_leopard, also_lion,
              also_mouse, also_otter, also_rabbit, also_raccoon, also_seal, also_skunk,
              also_squirrel, also_tiger, also_wolf]

knowledge:
  circuits:
    - name: agreement
      rules:
        - beaver => also_beaver
        - chimpanzee => also_chimpanzee
        - cow => also_cow
        - dolphin => also_dolphin
        - elephant => also_elephant
        - fox => also_fox
        - grizzly_bear => also_grizzly_bear
        - hamster => also_hamster
        - humpback_whale => also_humpback_whale
        - leopard => also_leopard
        - lion => also_lion
        - mouse => also_mouse
        - otter => also_otter
        - rabbit => also_rabbit
        - raccoon => also_raccoon
        - seal => also_seal
        - skunk => also_skunk
        - squirrel => also_squirrel
        - tiger => also_tiger
        - wolf => also_wolf

training:
  architecture: coarse32
  epochs: 10
  batch_size: 128
  optimizer: muon
  learning_rate: 0.01
  weight_decay: 0.1
  shift: 2
  flip: true

smoothing: {sigma: 0.25, draws: 32, keep_draws: 32}

conformal: {alpha: 0.1, radii: [0.125], methods: [quorum, colep-quorum]}

seed: 1
