"""Documents and questions in, labelled windows out: flat arrays that know nothing of files or processes."""
