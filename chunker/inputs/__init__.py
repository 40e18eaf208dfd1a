"""Input files in, documents and questions out. Nothing here knows about tokens."""
