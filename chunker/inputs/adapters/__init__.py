"""Records as data sets and annotation tools shape them, turned into plain ones: one question, and its answers."""
