# Turn a teacher into an all-register student on unlabelled footage.
method: distill
steps: 20000
learning_rate: 1.0e-4
frames: [2, 3, 4, 6, 8]
checkpointing: true
