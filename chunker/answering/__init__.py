"""From a model, or from its logits, to answers."""
