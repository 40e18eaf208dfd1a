"""What a person reads: files of answers, scores and the page."""
