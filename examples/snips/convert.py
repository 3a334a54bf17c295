"""Writes data/train.jsonl and data/test.jsonl from Snips' own files.

python convert.py train_GetWeather.json validate_GetWeather.json
"""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).with_name("data")
    folder.mkdir(exist_ok=True)
    for split, source in zip(("train", "test"), sys.argv[1:], strict=True):
        with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as stream:
            for query in json.loads(Path(source).read_bytes())["GetWeather"]:
                slots = {part["entity"]: part["text"].strip() for part in query["data"] if "entity" in part}
                print(
                    json.dumps({"text": "".join(part["text"] for part in query["data"]), "slots": slots}), file=stream
                )
