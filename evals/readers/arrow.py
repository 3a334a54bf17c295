"""Typed, columnar sources: Parquet files, `datasets.Dataset` objects and the Hugging Face hub."""

import datetime as dt
import json
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

from burnish.evals.readers.table import (
    MAX_CELL_CHARS,
    MAX_UNPACKED_BYTES,
    Table,
    TypedFloat,
    cell_too_long,
    check_size,
)
from burnish.runtime.errors import InputError

_BATCH_ROWS = 256


def read_parquet(data: bytes, source: str) -> Table:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        schema, metadata = file.schema_arrow, file.metadata
        check_size(source, metadata.num_rows, len(schema.names))
        _check_unpacked(sum(metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)), source)
        # A file saved by `datasets` describes its class labels here.
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        labels = {
            name: f["names"] for name, f in features.items() if isinstance(f, dict) and f.get("_type") == "ClassLabel"
        }
        return _table(schema.names, file.iter_batches(_BATCH_ROWS, use_threads=False), labels, source)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is damaged or not a Parquet file ({error}). Export it again.") from error


def from_dataset(dataset: Any, source: str = "dataset") -> Table:
    """The rows of a `datasets.Dataset`. Class labels become their names, which is what a model can answer."""
    import datasets

    if isinstance(dataset, dict):
        raise InputError(f"{source} holds several splits ({', '.join(map(str, dataset))}). Pass one of them.")
    if not isinstance(dataset, datasets.Dataset):
        raise InputError(f"{source} is a {type(dataset).__name__}. Pass a datasets.Dataset that is not streamed.")
    check_size(source, len(dataset), len(dataset.column_names))
    labels = {name: f.names for name, f in dataset.features.items() if isinstance(f, datasets.ClassLabel)}
    return _table(dataset.column_names, dataset.with_format("arrow").iter(_BATCH_ROWS), labels, source)


def read_hub(hub_id: str, config: str | None = None) -> dict[str, Table]:
    """Every split of a hub data set, or of a local folder laid out like one, by name."""
    import datasets

    counts_downloads = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS
    # Reading a local folder should send nothing anywhere.
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counts_downloads and not Path(hub_id).is_dir()
    try:
        splits = datasets.load_dataset(hub_id, config)
    except Exception as error:  # datasets, the hub client and the HTTP library each raise their own
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise InputError(
            f'The data set "{hub_id}" could not be loaded: {cause}. Check the id, the config and the '
            "connection (a private or gated one needs HF_TOKEN), or download its files and use data.path."
        ) from error
    finally:
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = counts_downloads
    return {str(name): from_dataset(split, f"{hub_id}[{name}]") for name, split in splits.items()}


def _check_unpacked(size: int, source: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to over the limit of {MAX_UNPACKED_BYTES:,} bytes. Keep fewer rows or columns."
        )


def _table(columns: list[str], batches: Iterable[Any], labels: dict[str, list[str]], source: str) -> Table:
    if len(set(columns)) < len(columns):
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    rows: list[dict[str, object]] = []
    unpacked = 0
    for batch in batches:
        unpacked += batch.nbytes
        _check_unpacked(unpacked, source)
        for cells in zip(*(_values(batch.column(name), labels.get(name)) for name in columns), strict=True):
            if any(isinstance(cell, str) and len(cell) > MAX_CELL_CHARS for cell in cells):
                raise cell_too_long(f"{source}:{len(rows) + 1}")
            rows.append(dict(zip(columns, cells, strict=True)))
    return Table(list(columns), rows, list(range(1, len(rows) + 1)), source)


def _values(column: Any, labels: list[str] | None) -> list[object]:
    if labels is not None:  # -1 marks a row whose label is withheld
        return [labels[i] if i is not None and 0 <= i < len(labels) else None for i in column.to_pylist()]
    if str(column.type) == "float":  # widened directly, a 32-bit 0.1 would become 0.10000000149011612
        column = column.cast("string").cast("float64")
    return [_plain(value) for value in column.to_pylist()]


def _plain(value: object) -> object:
    """Dates and decimals as JSON would hold them."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Decimal):
        return TypedFloat(f"{value:f}")
    return str(value) if isinstance(value, dt.date | dt.time | dt.timedelta) else value
