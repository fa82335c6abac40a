"""How a vocabulary does on a corpus: its use, its audit, its rivals, and other sizes."""
