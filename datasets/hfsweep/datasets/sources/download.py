"""Fetching official files."""

import logging
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

from hfsweep.core.errors import InputError
from hfsweep.datasets.prepared.checksums import checksum

log = logging.getLogger(__name__)
PAUSES = (1, 5, 15)  # seconds before each retry


class OfficialFile(NamedTuple):
    url: str
    checksum: str  # algorithm:digits
    megabytes: int  # at most

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def matches(self, path: Path) -> bool:
        return checksum(path, self.checksum.partition(":")[0]) == self.checksum


def offline() -> bool:
    return os.environ.get("HFSWEEP_OFFLINE", "0").lower() not in ("", "0", "false", "no")


def download(file: OfficialFile, folder: Path, verify: bool) -> Path:
    import pooch  # slow to import
    from requests import HTTPError, RequestException  # slow to import

    mirror = os.environ.get("HFSWEEP_MIRROR")
    url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url
    pooch.get_logger().setLevel(logging.WARNING)
    fetch = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20, timeout=60)
    log.info("Downloading %s", file.name)
    for pause in (*PAUSES, None):
        try:
            known = file.checksum if verify else None
            return Path(pooch.retrieve(url, known, fname=file.name, path=folder, downloader=fetch))
        except HTTPError as error:
            status = error.response.status_code if error.response is not None else 500
            problem, final = f"the server answered {status}", status < 500 and status != 429
        except RequestException as error:
            problem, final = f"the connection failed or broke off ({type(error).__name__})", False
        except ValueError:
            problem, final = "it has the wrong checksum, so it is damaged or an error page", False
        if final or pause is None:
            break
        log.warning("%s: %s; trying again.", file.name, problem)
        time.sleep(pause)
    raise InputError(f"cannot download {file.name}: {problem}")
