"""Typed, columnar sources: Parquet files, `datasets.Dataset` objects and the Hugging Face hub."""

import datetime as dt
import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from burnish.evals.readers.table import MAX_UNPACKED_BYTES, Table, TypedFloat, check_size, check_unpacked
from burnish.runtime.errors import InputError

_BATCH_ROWS = 256


def read_parquet(data: bytes, source: str) -> Table:
    import datasets
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
    schema, groups = file.schema_arrow, map(file.metadata.row_group, range(file.num_row_groups))
    check_size(source, file.metadata.num_rows, len(schema.names))
    check_unpacked(source, sum(group.total_byte_size for group in groups), MAX_UNPACKED_BYTES)
    if len(set(schema.names)) < len(schema.names):
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    return _table(
        datasets.Features.from_arrow_schema(schema), file.iter_batches(_BATCH_ROWS, use_threads=False), source
    )


def from_dataset(dataset: Any, source: str = "dataset") -> Table:
    """The rows of a `datasets.Dataset`. Class labels become their names, which is what a model can answer."""
    import datasets

    if isinstance(dataset, dict):
        raise InputError(f"{source} holds several splits ({', '.join(map(str, dataset))}). Pass one of them.")
    if not isinstance(dataset, datasets.Dataset):
        raise InputError(f"{source} is a {type(dataset).__name__}. Pass a datasets.Dataset that is not streamed.")
    check_size(source, len(dataset), len(dataset.column_names))
    return _table(dataset.features, dataset.with_format("arrow").iter(_BATCH_ROWS), source)


def read_hub(hub_id: str, config: str | None = None) -> dict[str, Table]:
    """Every split of a hub data set, or of a local folder laid out like one, by name."""
    import datasets

    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # or even reading a local folder would be reported
    try:
        splits = datasets.load_dataset(hub_id, config)
    except Exception as error:  # datasets, the hub client and the HTTP library each raise their own
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise InputError(
            f'The data set "{hub_id}" could not be loaded: {cause}. Check the id, the config and the '
            "connection (a private or gated one needs HF_TOKEN), or download its files and use data.path."
        ) from error
    return {str(name): from_dataset(split, f"{hub_id}[{name}]") for name, split in splits.items()}


def _table(features: Any, batches: Iterable[Any], source: str) -> Table:
    rows, unpacked = [], 0
    for batch in batches:
        unpacked += batch.nbytes
        check_unpacked(source, unpacked, MAX_UNPACKED_BYTES)
        rows += [{name: _plain(cell, features[name]) for name, cell in row.items()} for row in batch.to_pylist()]
    return Table(list(features), rows, list(range(1, len(rows) + 1)), source)


def _plain(value: Any, feature: Any) -> object:
    """A value as JSON would hold it, by the `datasets` feature that describes it."""
    kind = type(feature).__name__
    if value is None:
        return None
    if kind == "ClassLabel":  # -1 marks a row whose label is withheld
        return feature.names[value] if 0 <= value < len(feature.names) else None
    if kind == "Json":
        return json.loads(value, parse_float=TypedFloat)
    if isinstance(value, list | tuple):
        return [_plain(item, getattr(feature, "feature", None)) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item, feature[key] if isinstance(feature, dict) else None) for key, item in value.items()}
    if kind == "Value" and feature.dtype == "float32":  # widened directly, 0.1 would be 0.10000000149011612
        return float(str(np.float32(value)))
    if isinstance(value, Decimal):
        return TypedFloat(f"{value:f}")
    return str(value) if isinstance(value, dt.date | dt.time | dt.timedelta) else value
