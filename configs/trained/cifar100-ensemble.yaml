# cifar100-animals.yaml with a second classifier in place of the attributes' network, at the same cost.
extends: cifar100-animals.yaml
name: cifar100-ensemble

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
