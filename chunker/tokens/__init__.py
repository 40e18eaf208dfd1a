"""Finding a tokenizer, and turning texts into ids and offsets."""
