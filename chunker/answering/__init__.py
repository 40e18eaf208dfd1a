"""From a model to answers, and from answers to scores."""
