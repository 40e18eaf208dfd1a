"""Opening stored windows, selecting some, and padding them into batches."""
