"""Facts about data and outputs, as plain values. The command line draws them."""
