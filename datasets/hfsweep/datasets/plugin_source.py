"""The source code that a plug-in's results depend on."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path


def sources_of(module: str) -> list[str]:
    """Its own, and that of all it imports from its package or from the files beside it."""
    top = module.partition(".")[0]
    home = _folder_on_path(module)
    installed = home is None or home.name in ("site-packages", "dist-packages")
    found: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        ours = name.partition(".")[0] == top or not (installed or name.startswith("hfsweep."))
        if name in found or not ours or not home or _folder_on_path(name) != home:
            continue
        found[name] = Path(str(sys.modules[name].__file__)).read_text(encoding="utf-8-sig")
        for node in ast.walk(ast.parse(found[name])):
            if isinstance(node, ast.Import):
                waiting += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name(
                    "." * node.level + (node.module or ""), sys.modules[name].__package__
                )
                waiting += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return sorted(found.values())


def _folder_on_path(module: str) -> Path | None:
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    depth = module.count(".") + (file.name == "__init__.py")
    return file.parents[depth] if file.suffix == ".py" and depth < len(file.parents) else None
