"""Training data: face tracks and crops, pair sampling, augmentation and batches."""
