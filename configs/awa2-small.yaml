# awa2.yaml for a laptop: 64×64 images, and one small network for classes and concepts, trained
# from scratch. Expect far larger sets than ResNet-50's.
extends: [awa2.yaml, base/small.yaml]
name: awa2-small
data: {resize: 73, size: 64}
training: {weights: null, optimizer: null, epochs: 20, batch_size: 256, shift: 4}

models:
  - file: shared.onnx
    heads:
      - {columns: 0-49, outputs: classes}
      - columns: 50-59
        outputs: [even_toed, odd_toed, cetacean, feline, canine, bear, musteloid, pinniped,
                  primate, rodent_or_rabbit]
      - {columns: 60-64, outputs: [fish, meat, plankton, vegetation, insects]}
      - columns: 65-74
        outputs: [patches, spots, stripes, hairless, flippers, hands, hooves, longneck, horns, tusks]
      - {columns: 75-81, outputs: [black, white, blue, brown, gray, orange, yellow]}

sweep:
  settings:
    - {smoothing.sigma: 0.25, conformal.radii: [0.125], models_dir: ../runs/awa2-small/models/sigma-0.25}
    - {smoothing.sigma: 0.5, conformal.radii: [0.25], models_dir: ../runs/awa2-small/models/sigma-0.5}
    - {smoothing.sigma: 1, conformal.radii: [0.5], models_dir: ../runs/awa2-small/models/sigma-1}
