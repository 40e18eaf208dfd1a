"""From an output to a model: data sets, padding and batches."""
