"""One module for each format of the store. A released one is never edited."""
