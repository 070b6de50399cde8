"""Making and measuring models. Needs the `train` extra."""
