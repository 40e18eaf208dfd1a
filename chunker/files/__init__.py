"""Paths and URLs: listing, reading and writing that hold up on network file systems and object stores."""
