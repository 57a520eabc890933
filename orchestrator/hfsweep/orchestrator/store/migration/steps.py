"""How a step of the migration is taken: by one command at a time, or in memory if need be."""

import errno
from collections.abc import Callable

from hfsweep.orchestrator.store.backends import Files
from hfsweep.orchestrator.store.folder import Folder
from hfsweep.orchestrator.store.lease import Lease
from hfsweep.orchestrator.store.migration.overlay import Overlay


def taken(step: Callable[[Files], None], files: Files, must_write: bool = False) -> Files:
    """Gives the files to read the store from afterwards.

    The step must find out for itself what is left to do, as another command may have gone first.
    """
    if not isinstance(files, Overlay):
        try:
            with Lease(Folder(files, "removal", set())).held(lambda holder: None):
                step(files)
            return files
        except OSError as error:
            if must_write or error.errno == errno.ENOENT:
                raise
    overlay = files.opened() if isinstance(files, Overlay) else Overlay(files)
    step(overlay)
    return overlay.sealed()
