"""What can be done to a store: build, extend, compare, share and rebase."""
