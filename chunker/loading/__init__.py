"""From stored windows to a model, and from its logits back to answers."""
