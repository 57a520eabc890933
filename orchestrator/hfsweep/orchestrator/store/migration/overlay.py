"""A store that cannot be written, as it would be after its migration."""

from dataclasses import dataclass, field, replace

from hfsweep.orchestrator.store.backends import Files


@dataclass
class Overlay(Files):
    below: Files
    changes: dict[str, bytes | None] = field(default_factory=dict)  # None for a removed file
    takes_changes: bool = True

    def sealed(self) -> "Overlay":
        """The same view, in which a write fails rather than being lost."""
        return replace(self, takes_changes=False)

    def opened(self) -> "Overlay":
        return replace(self, takes_changes=True)

    def read(self, path: str) -> bytes:
        if (
            content := self.changes[path] if path in self.changes else self.below.read(path)
        ) is None:
            raise FileNotFoundError(path)
        return content

    def write(self, path: str, content: bytes | None) -> None:
        if not self.takes_changes:
            raise PermissionError(
                "the store is read-only, or an earlier release of hfsweep is using it"
            )
        self.changes[path] = content

    def remove(self, path: str) -> None:
        self.write(path, None)

    def remove_folder(self, folder: str) -> None:
        for name in self.sizes(folder):
            self.remove(f"{folder}/{name}")

    def sizes(self, folder: str) -> dict[str, int]:
        found, changed = self.below.sizes(folder), self._changes_in(folder)
        found |= {name: len(content) for name, content in changed.items() if content is not None}
        return {name: size for name, size in found.items() if changed.get(name, b"") is not None}

    def list(self, folder: str) -> set[str]:
        if not self._changes_in(folder):
            return self.below.list(folder)
        return {name.partition("/")[0] for name in self.sizes(folder)}

    def list_each(self, folder: str, wanted: set[str]) -> dict[str, set[str]]:
        return {name: self.list(f"{folder}/{name}") for name in self.list(folder) & wanted}

    def _changes_in(self, folder: str) -> dict[str, bytes | None]:
        start = f"{folder}/"
        return {p.removeprefix(start): c for p, c in self.changes.items() if p.startswith(start)}
