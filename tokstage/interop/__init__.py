"""tokstage behind the interfaces of other programs."""
