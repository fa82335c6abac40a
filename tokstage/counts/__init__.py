"""Counting, spilling and sampling, on one machine or many."""
