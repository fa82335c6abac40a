"""GPT-2's printable stand-in for each byte, in which byte-level tokenizers name their tokens."""

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_STAND_INS = {byte: 256 + n for n, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_BYTES = dict.fromkeys(_STAND_INS, 0xFFFD) | {point: byte for byte, point in _STAND_INS.items()}

BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def name_of_bytes(data: bytes) -> str:
    """
    >>> name_of_bytes(" é".encode())
    'ĠÃ©'
    """
    return data.decode("latin-1").translate(_STAND_INS)


def bytes_named(name: str) -> bytes:
    """A name with a character that stands for no byte is its own text."""
    try:
        return name.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return name.encode()
