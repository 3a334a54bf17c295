"""Finding the GGUF file behind `local/<hub id or path>`: on disk, by download, or by a one-time conversion."""

import hashlib
import logging
import os
import re
from pathlib import Path

from filelock import FileLock

from burnish.models.convert import convert, read_config
from burnish.runtime.errors import InputError

log = logging.getLogger("burnish")

_HUB_ID = re.compile(r"(\w[\w.-]*/[\w.-]+?)(?:/(.+\.gguf))?")


def cache_folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BURNISH_CACHE") or home / "burnish")


def sample_hash(*paths: Path) -> str:
    """A hash of the files' sizes and of 256 blocks spread over each; reading gigabytes would delay every run."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as stream:
            for offset in range(0, size, max(size // 256, 16384)):
                stream.seek(offset)
                digest.update(stream.read(16384))
    return digest.hexdigest()[:16]


def check_name(name: str, base: Path) -> None:
    """Refuse, without the network, a name that can be neither a path nor a hub id."""
    found = _HUB_ID.fullmatch(name)
    if not (base / name).exists() and (found is None or found[1].endswith(".gguf")):
        raise InputError(f'local/{name}: there is no such file or folder, and it is not a hub id like "owner/model".')


def find_weights(name: str, base: Path) -> Path:
    """The GGUF file for `name`. A path is relative to `base`."""
    check_name(name, base)
    path = base / name if (base / name).exists() else _download(name)
    if path.is_file():
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise InputError(f"local/{name} is not a GGUF file. Name a .gguf file, or a model's folder.")
        return path
    if found := sorted(path.glob("*.gguf")):
        if len(found) > 1:
            raise InputError(f"local/{name} holds several GGUF files. Name one, such as local/{name}/{found[0].name}.")
        return find_weights(str(found[0].absolute()), base)
    read_config(path, name)
    sources = sorted(path.glob("model*.safetensors"))
    if not sources:
        raise InputError(f"local/{name} has no safetensors weights. Use a GGUF file of it.")
    target = cache_folder() / f"{sample_hash(*sources, *sorted(path.glob('*config.json')))}.q8_0.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            log.info("Converting %s to GGUF, once.", name)
            scratch = target.with_suffix(".part")
            try:
                convert(path, scratch, name)
                scratch.replace(target)
            finally:
                scratch.unlink(missing_ok=True)
    return target


def _download(name: str) -> Path:
    """The hub's copy, from the local cache if it is whole there. The hub client shows the progress."""
    import huggingface_hub as hub

    found = _HUB_ID.fullmatch(name)
    assert found is not None
    repo, file = found.groups()
    cached = hub.try_to_load_from_cache(repo, file or "model.safetensors")
    if isinstance(cached, str) and (file or (Path(cached).parent / "tokenizer.json").exists()):
        return Path(cached) if file else Path(cached).parent
    log.info("Downloading %s.", name)
    try:
        if file:
            return Path(hub.hf_hub_download(repo, file))
        folder = Path(hub.snapshot_download(repo, allow_patterns=["*.json", "*.jinja"], ignore_patterns=["*/*"]))
        if not (folder / "config.json").exists():
            files = sorted(item for item in hub.list_repo_files(repo) if item.endswith(".gguf"))
            if len(files) > 1:
                raise InputError(f"{repo} holds several GGUF files. Name one: local/{repo}/{files[0]}.")
            if files:
                return Path(hub.hf_hub_download(repo, files[0]))
        read_config(folder, name)  # before the large files
        return Path(hub.snapshot_download(repo, allow_patterns=["model*.safetensors"]))
    except InputError:
        raise
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(f"Cannot download local/{name}: {cause} Check the name and the network.") from None
