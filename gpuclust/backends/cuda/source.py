"""Reads the kernels' source: whole files with their headers inlined, and the parameters they declare."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

_PACKAGE = Path(__file__).resolve().parents[2]
_INSTALLED = _PACKAGE / "kernels"
KERNEL_DIRECTORY = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parent / "kernels"

DTYPES: dict[str, np.dtype] = {
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
    "int": np.dtype(np.int32),
    "unsigned": np.dtype(np.uint32),
    "long long": np.dtype(np.int64),
    "unsigned long long": np.dtype(np.uint64),
    "unsigned char": np.dtype(np.uint8),
    "unsigned short": np.dtype(np.uint16),
    "bool": np.dtype(np.bool_),
}

_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(
    r"(?:template\s*<(?P<template>[^;{}]*)>\s*)?__global__\s+void\s+(?P<name>\w+)\s*\((?P<parameters>[^)]*)\)"
)


class Parameter(NamedTuple):
    name: str
    dtype: np.dtype
    is_pointer: bool


class Declaration(NamedTuple):
    """A `__global__` function's head, each parameter as written."""

    template_parameters: list[str]
    parameters: list[str]


def read_source(file: str) -> str:
    """The file with each of our headers inlined once, since CuPy's cache overlooks edits to headers."""
    seen = {file}

    def expand(name: str) -> list[str]:
        path = KERNEL_DIRECTORY / name
        lines = [f'#line 1 "{path.name}"']
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1):
            include = _INCLUDE.match(line)
            if include and include[1] not in seen:
                seen.add(include[1])
                lines += [*expand(include[1]), f'#line {number + 1} "{path.name}"']
            else:
                lines.append("" if include or line.strip() == "#pragma once" else line)
        return lines

    return "\n".join(expand(file)) + "\n"


def find_declarations(source: str) -> dict[str, Declaration]:
    """Every `__global__` function in the source, by name."""
    code = _without_launch_bounds(_COMMENT.sub(" ", source))
    return {
        match["name"]: Declaration(_split(match["template"] or ""), _split(match["parameters"]))
        for match in _KERNEL.finditer(code)
    }


def resolve_parameters(declaration: Declaration, template_arguments: Sequence[str]) -> list[Parameter]:
    """The parameters of one instance of a kernel."""
    if len(template_arguments) != len(declaration.template_parameters):
        raise TypeError(
            f"template <{', '.join(declaration.template_parameters)}> cannot take {tuple(template_arguments)}"
        )
    names = [text.split("=")[0].split()[-1] for text in declaration.template_parameters]
    substitutions = dict(zip(names, template_arguments, strict=True))
    return [_resolve(text, substitutions) for text in declaration.parameters]


def _resolve(text: str, substitutions: dict[str, str]) -> Parameter:
    qualifiers = ("const", "volatile", "__restrict__")
    *words, name = [word for word in text.replace("*", " ").split() if word not in qualifiers]
    type_name = " ".join(substitutions.get(word, word) for word in words).replace("unsigned int", "unsigned")
    if type_name not in DTYPES or text.count("*") > 1 or not name.isidentifier():
        raise TypeError(f"kernel parameter `{text}` must be one of {', '.join(DTYPES)}, or a pointer to one")
    return Parameter(name, DTYPES[type_name], "*" in text)


def _split(text: str) -> list[str]:
    return [" ".join(part.split()) for part in text.split(",") if part.strip()]


def _without_launch_bounds(code: str) -> str:
    while (start := code.find("__launch_bounds__")) >= 0:
        end = code.index(")", start) + 1
        while code.count("(", start, end) > code.count(")", start, end):
            end = code.index(")", end) + 1
        code = code[:start] + code[end:]
    return code
