"""One `FileReader` for each file type."""
