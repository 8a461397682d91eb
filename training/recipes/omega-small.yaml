# Train the bundled model on, on one large GPU, from a folder that holds training.npz. Each call runs for nine
# minutes in all and resumes the last. Never add the evaluation sequences to it.
method: supervised
model: omega-small
data:
  - {path: rendered, weight: 3, textures: training.npz, device: auto}
  - {path: training.npz, weight: 1}
steps: 8000
minutes: 8
batch: 32
frames: [1, 2, 2, 3, 3, 4, 4, 4, 6, 6, 6, 8, 8, 8, 12]
aspects: [1.33, 1.33, 1.33, 1.33, 1.9, 1.9, 0.75]
learning_rate: 2.0e-4
workers: 12
save_every: 500
validation_steps: 4
int8: true
