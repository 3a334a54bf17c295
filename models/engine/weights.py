"""Finding the GGUF file behind `local/<hub id or path>`: on disk, by download, or by a one-time conversion."""

import hashlib
import json
import logging
import os
import re
from pathlib import Path

from filelock import FileLock

from burnish.models.engine.convert import PRECISIONS, convert, read_config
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


def parse_name(name: str, base: Path) -> tuple[str, str | None]:
    """The path or hub id in `name`, and the precision after its colon. A bad name is refused without the network."""
    source, precision = name, None
    if not (base / name).exists() and (suffixed := re.fullmatch(r"(.+):(\w+)", name)):
        source, precision = suffixed[1], suffixed[2].lower()
        if precision not in PRECISIONS:
            raise InputError(f'local/{name} has the precision "{suffixed[2]}". Choose from: {", ".join(PRECISIONS)}.')
    found = _HUB_ID.fullmatch(source)
    if not (base / source).exists() and (found is None or found[1].endswith(".gguf")):
        raise InputError(f'local/{name}: there is no such file or folder, and it is not a hub id like "owner/model".')
    return source, precision


def find_weights(name: str, base: Path) -> Path:
    """The GGUF file for `name`. A path is relative to `base`."""
    name, precision = parse_name(name, base)
    path = base / name if (base / name).exists() else _download(name)
    found = [path] if path.is_file() else sorted(path.glob("*.gguf"))
    if not found:
        return _converted(path, name, precision or PRECISIONS[0])
    if len(found) > 1:
        raise InputError(f"local/{name} holds several GGUF files. Name one, such as local/{name}/{found[0].name}.")
    with found[0].open("rb") as stream:
        if stream.read(4) != b"GGUF":
            raise InputError(f"local/{name} is not a GGUF file. Name a .gguf file, or a model's folder.")
    if precision:
        raise InputError(f"local/{name} is a GGUF file, whose precision is fixed. Leave out :{precision}.")
    return found[0]


def _is_whole(folder: Path) -> bool:
    """Whether the folder has safetensors weights, with every part that their index lists."""
    try:
        index = json.loads((folder / "model.safetensors.index.json").read_text(encoding="utf-8"))
        parts = set(index["weight_map"].values())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return any(folder.glob("model*.safetensors"))
    return (folder / "model.safetensors").exists() or all((folder / str(part)).exists() for part in parts)


def _converted(folder: Path, name: str, precision: str) -> Path:
    read_config(folder, name)
    if not _is_whole(folder):
        raise InputError(
            f"local/{name} has no safetensors weights, or only some. Download it again, or use a GGUF file of it."
        )
    sources = [*sorted(folder.glob("model*.safetensors")), *sorted(folder.glob("*config.json"))]
    target = cache_folder() / f"{sample_hash(*sources)}.{precision}.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            log.info("Converting %s to GGUF, once.", name)
            scratch = target.with_suffix(".part")
            try:
                convert(folder, scratch, name, precision)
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
    cached = hub.try_to_load_from_cache(repo, file or "tokenizer.json")
    if isinstance(cached, str) and (file or _is_whole(Path(cached).parent)):
        return Path(cached) if file else Path(cached).parent
    log.info("Downloading %s.", name)
    try:
        files = [file] if file else sorted(hub.list_repo_files(repo))
        if "config.json" not in files:
            files = [item for item in files if item.endswith(".gguf")] or ["config.json"]
            if len(files) > 1:
                raise InputError(f"{repo} holds several GGUF files. Name one: local/{repo}/{files[0]}.")
            return Path(hub.hf_hub_download(repo, files[0]))
        folder = Path(hub.hf_hub_download(repo, "config.json")).parent
        read_config(folder, name)  # before the large files
        for item in filter(re.compile(r"[^/]*\.(?:json|jinja)|model[^/]*\.safetensors").fullmatch, files):
            hub.hf_hub_download(repo, item, revision=folder.name)
        return folder
    except InputError:
        raise
    except Exception as error:  # the hub client raises its HTTP library's errors as well as its own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise InputError(f"Cannot download local/{name}: {cause} Check the name and the network.") from None
