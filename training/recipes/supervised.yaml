# Fine-tune on labelled data. `omega train supervised --help` lists every field.
method: supervised
steps: 2000
learning_rate: 5.0e-5
