"""Text in, token ids and offsets out."""
