"""What a model says about each window, wherever the model runs."""
