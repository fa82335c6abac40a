"""The build step for the C engine. Only setuptools imports this."""

from setuptools import Extension
from setuptools.command.build_ext import build_ext


class BuildEngine(build_ext):
    """Sets the compiler's flags here, because a user's CFLAGS would replace Python's -O3."""

    def build_extension(self, ext: Extension) -> None:
        if self.compiler.compiler_type == "msvc":
            ext.extra_compile_args = ["/O2", "/std:c11"]
        else:
            ext.extra_compile_args = ["-O3", "-std=c11", "-fvisibility=hidden"]
        super().build_extension(ext)
