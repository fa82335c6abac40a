"""How a vocabulary does on a corpus: its use, its audit, its peers, and other sizes."""
