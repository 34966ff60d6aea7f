"""The authors' checkpoint and text, downloaded once from their repository."""

import os
from pathlib import Path

from satrnn._util.atomic import replacing
from satrnn._util.errors import FileError

COMMIT = "86fbef8327207dd3e510c05118ba5aedd89b32e0"
BASE_URL = f"https://raw.githubusercontent.com/inimino/hutter/{COMMIT}/"
SHA256 = {
    "sat_model.bin": "239036a0c2319f6835f56ee54bbc3ae8d19a10ab1224c26c77a3f66e59d2b68b",
    "enwik_1024.txt": "ef3e698d40b8b36d6d1776feccc25bab3d01de872a4fd8e56f5b929631568496",
}
_RETRY_COUNT = 2  # pooch waits 1 s before the first retry and 2 s before the second


def _fetch_file(base_url: str, path: Path) -> Path:
    """Download the file `path.name`, unless `path` already has the expected checksum."""
    import pooch

    if not path.is_file() or pooch.file_hash(path) != SHA256[path.name]:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:  # pooch's temporary file is then removed with the draft
            registry = {path.name: SHA256[path.name]}
            store = pooch.Pooch(draft.parent, base_url, registry, retry_if_failed=_RETRY_COUNT)
            Path(store.fetch(path.name)).replace(draft)
    return path


def fetch() -> tuple[Path, Path]:
    """The paths of the checkpoint and of its text."""
    import pooch

    base_url = (os.environ.get("SATRNN_MIRROR") or BASE_URL).rstrip("/") + "/"
    cache = os.environ.get("SATRNN_CACHE") or pooch.os_cache("satrnn")
    try:
        model, text = (_fetch_file(base_url, Path(cache, name)) for name in SHA256)
    except (OSError, ValueError) as error:
        # pooch reports a wrong checksum as a plain ValueError.
        name = type(error.__cause__ or error).__name__
        cause = "a file has the wrong SHA-256" if "SHA256" in str(error) else name
        raise FileError(
            f"cannot download the authors' checkpoint into {str(cache)!r} ({cause}); get "
            f"sat_model.bin and enwik_1024.txt from {BASE_URL} and call "
            "satrnn.load('sat_model.bin', data='enwik_1024.txt'), or pass them as --model and "
            "--data"
        ) from error
    return model, text
