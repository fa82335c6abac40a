"""Advice on installing an optional part."""


def how_to_install(extra: str, package: str) -> str:
    """By the package's own name, which works however tokstage was installed.

    >>> how_to_install("parquet", "pyarrow")
    'Run `pip install pyarrow`, or install tokstage with its extra [parquet].'
    """
    return f"Run `pip install {package}`, or install tokstage with its extra [{extra}]."
