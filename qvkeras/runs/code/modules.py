"""Finding modules and reading what they import and open, without running any of them."""

import ast
import importlib.util
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[\w./-]+")
_IMPORTERS = ("import_module", "__import__")
_READER = re.compile(r"open|(read|load)\w*|genfromtxt|fromfile")
_WRITER = re.compile(
    r"(write|save)\w*|dump|touch|unlink|connect|to_(csv|json|parquet|pickle)|basicConfig"
    r"|\w*(File(Handler|Lock)|Monitor)"
)


class Module(NamedTuple):
    name: str
    file: Path | None  # a namespace package has none
    folders: tuple[Path, ...] = ()  # of a package
    source: bytes = b""

    @property
    def is_compiled(self) -> bool:
        return self.file is not None and self.file.suffix != ".py"

    def read(self) -> "Module":
        return self._replace(source=self.file.read_bytes()) if self.file else self


def locate(name: str) -> Module | None:
    parent_name, _, last = name.rpartition(".")
    if not last.isidentifier():
        return None
    if not parent_name:
        return _locate_top(name)
    parent = locate(parent_name)
    for folder in parent.folders if parent else ():
        if (folder / last / "__init__.py").is_file():
            return Module(name, folder / last / "__init__.py", (folder / last,))
        for suffix in (*EXTENSION_SUFFIXES, ".py"):
            if (folder / f"{last}{suffix}").is_file():
                return Module(name, folder / f"{last}{suffix}")
        if (folder / last).is_dir():
            return Module(name, None, (folder / last,))
    return None


def module_named_by(text: str) -> str:
    """The module of `module:name`, or else the text itself."""
    match = _ENTRY_POINT.fullmatch(text)
    return match[1] if match else text


def imports_by_name(module: Module) -> bool:
    return any(importer.encode() in module.source for importer in (*_IMPORTERS, "make("))


def imports_of(module: Module) -> Iterator[str]:
    """Every name that may be a module it imports, at any depth and at any time."""
    nodes = _nodes(module)
    package = module.name if module.folders else module.name.rpartition(".")[0]
    texts = _texts(nodes)
    yield from (match[1] for match in map(_ENTRY_POINT.fullmatch, texts) if match)
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = _absolute("." * node.level + (node.module or ""), package)
            yield base
            for alias in node.names:
                yield from _inside(base) if alias.name == "*" else [f"{base}.{alias.name}"]
        elif isinstance(node, ast.Call) and node.args and _called(node) in _IMPORTERS:
            if isinstance(name := node.args[0], ast.Constant):
                yield _absolute(str(name.value), package)
                continue
            # A computed name may be any text in the file, or any module of the packages named.
            for text in (package, *texts):
                stem = _absolute(text.rpartition(".")[0] if text.endswith(".") else text, package)
                yield from (stem, *_inside(stem))


def inputs_of(module: Module) -> list[str]:
    """Its texts that may name a file which it reads. What it writes, such as a log, is no input."""
    nodes = _nodes(module)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    writing = [call for call in calls if _writes(call)]
    if not writing:
        return _texts(nodes)
    reading = [call for call in calls if _READER.fullmatch(_called(call))]
    read = _texts(node for call in reading for node in ast.walk(call))
    # What `write` takes is content, not a path.
    targets = [call.func if _called(call).startswith("write") else call for call in writing]
    written = _texts(node for target in targets for node in ast.walk(target))
    return [text for text in read if text not in written]


def _writes(call: ast.Call) -> bool:
    if _called(call) == "open":
        modes = _texts([*call.args, *(keyword.value for keyword in call.keywords)])
        return any(re.fullmatch(r"[wax][bt+]*|rb?\+b?", mode) for mode in modes)
    return bool(_WRITER.fullmatch(_called(call)))


def _nodes(module: Module) -> list[ast.AST]:
    if module.is_compiled:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(module.source)))
    except (SyntaxError, ValueError):  # then it cannot be imported either
        return []


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    return [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _locate_top(name: str) -> Module | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    file = Path(spec.origin).absolute() if spec.origin and Path(spec.origin).is_file() else None
    folders = tuple(Path(folder).absolute() for folder in spec.submodule_search_locations or ())
    return Module(name, file, folders) if file or folders else None


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _absolute(name: str, package: str) -> str:
    with suppress(ImportError):
        return importlib.util.resolve_name(name, package)
    return ""


def _inside(name: str) -> Iterator[str]:
    package = locate(name)
    for folder in package.folders if package else ():
        yield from (f"{name}.{path.stem}" for path in folder.glob("*.py") if path.stem[:2] != "__")
        yield from (f"{name}.{path.parent.name}" for path in folder.glob("*/__init__.py"))
