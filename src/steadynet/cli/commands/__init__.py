"""One module for each command, with its options, its computation and its terminal output."""
