"""The profiles, one to a folder. Only `registry` names them to the rest of the code."""
