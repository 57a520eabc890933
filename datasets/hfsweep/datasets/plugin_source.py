"""The source files that a plug-in's results depend on."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path


def files_of(module: str) -> set[Path]:
    """Its own, and all that it imports, even inside a function, from its package or from beside it."""
    own = Path(str(sys.modules[module].__file__))
    home = own.parents[module.count(".") + (own.name == "__init__.py")]
    installed = home.name in ("site-packages", "dist-packages")
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        top, stem = name.partition(".")[0], home.joinpath(*name.split("."))
        ours = top == module.partition(".")[0] or not (installed or top == "hfsweep")
        file = next(filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py"))), None)
        if not ours or not file or file in found:
            continue
        found.add(file)
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                waiting += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return found or {own}
