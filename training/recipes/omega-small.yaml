# Train the bundled model on, on one large GPU, from a folder that holds training.npz. Never add the evaluation
# sequences to it.
method: supervised
model: omega-small
data:
  - {path: rendered, weight: 4, textures: training.npz, device: auto}
  - {path: training.npz, weight: 1}
steps: 8000
batch: 144
images: 288
frames: [2, 3, 3, 4, 4, 4, 6, 6, 6, 8, 8, 8, 12]
aspects: [1.33, 1.33, 1.33, 1.33, 1.9, 1.9, 1.9, 0.75]
learning_rate: 5.0e-4
encoder_share: 0
muon: true
compile: true
workers: 15
save_every: 2000
validation_steps: 8
int8: true
