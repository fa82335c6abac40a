"""Training shards: a whole corpus as IDs, in the layouts that training code reads."""
