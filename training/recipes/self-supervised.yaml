# Make a model's answers steadier on unlabelled footage.
method: self-supervised
steps: 2000
learning_rate: 2.0e-5
