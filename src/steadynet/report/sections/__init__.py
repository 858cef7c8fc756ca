"""One module for each type of result, which builds its `ResultSection`."""
