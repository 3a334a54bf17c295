"""Neighbours by meaning, on a real sentence encoder."""

import csv
import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

import burnish
from burnish.runtime.embeddings import encoder_named
from burnish.runtime.errors import InputError
from burnish.runtime.neighbours import Pool
from support.exports import json_export, run_bare, same_as_run, write_rows
from support.worlds import write_task

ENCODER = "Xenova/all-MiniLM-L6-v2"
THINGS = {"animal": ["dog", "cat", "horse", "cow"], "vehicle": ["car", "bus", "train", "van"]}
NEW = [{"question": "puppy"}, {"question": "lorry"}]


def test_rows_that_share_no_word_are_found_by_meaning():
    rows = [{"text": thing, "label": label} for label, things in THINGS.items() for thing in things]
    by_wording, by_meaning = (Pool(["text"], ["label"], rows, encoder) for encoder in ("", ENCODER))
    assert [pool.vote({"text": "lorry"}, 3)[0]["label"] for pool in (by_wording, by_meaning)] == ["animal", "vehicle"]
    assert [row["text"] for _, row in by_meaning.nearest({"text": "kitten"}, 1)] == ["cat"]
    assert "cat" not in [row["text"] for _, row in by_meaning.nearest({"text": "Cat"}, 8)]
    assert len(by_meaning.nearest({"text": "\ud800 " + "long " * 5000}, 2)) == 2


def test_a_compile_and_its_exports_use_the_encoder_in_a_folder(serve, tmp_path):
    files = [Path(hf_hub_download(ENCODER, part)) for part in ("tokenizer.json", "onnx/model.onnx")]
    (tmp_path / "encoder").symlink_to(files[0].parent)
    endpoint = serve(lambda body: json.dumps({"answer": "other"}))
    search = {"programs": ["lookup"], "optimizers": ["nearest"], "shots": 1, "embeddings": "encoder"}
    signature = "question -> answer: Literal['animal', 'vehicle', 'other']"
    task = write_task(tmp_path, endpoint.url, check=False, search=search, signature=signature)
    rows = [(f"{thing} {i}", label) for label, things in THINGS.items() for thing in things for i in range(12)]
    with (tmp_path / "rows.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer"), *rows])
    run, nearest = tmp_path / "run", "direct+nearest-shots1"
    assert burnish.compile(task, run)["winner"]["id"] == "lookup"

    _, sent = same_as_run(run, endpoint, NEW, tmp_path, nearest, packages=True)
    shown = {body["messages"][-1]["content"]: body["messages"][-2]["content"] for body in sent}
    assert shown == {"Question: puppy": '{"answer": "animal"}', "Question: lorry": '{"answer": "vehicle"}'}
    assert json_export(run, tmp_path, nearest)["nearest"]["embeddings"] == str(files[0].parent)
    answers, _ = same_as_run(run, endpoint, NEW, tmp_path, packages=True)
    assert [item["answer"] for item in answers] == ["animal", "vehicle"]

    bare = run_bare(tmp_path / "p.py", "--input", write_rows(tmp_path / "new.jsonl", NEW))
    assert bare.returncode == 2 and "pip install numpy onnxruntime" in bare.stderr and "Traceback" not in bare.stderr


def test_a_folder_that_holds_no_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot load the embeddings .* onnx/model\.onnx"):
        Pool(["text"], ["label"], [{"text": "a", "label": "b"}], str(tmp_path)).nearest({"text": "c"}, 1)


def test_an_encoder_s_own_pooling_prefix_and_length_are_used(tmp_path):
    def vector(text, file="unused.json", **settings):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        for part in ("tokenizer.json", "onnx/model.onnx", file):
            (folder / part).parent.mkdir(parents=True, exist_ok=True)
        for part in ("tokenizer.json", "onnx/model.onnx"):
            (folder / part).symlink_to(hf_hub_download(ENCODER, part))
        (folder / file).write_text(json.dumps(settings))
        return encoder_named(str(folder))([text])[0]

    plain = encoder_named(ENCODER)(["red fox"])[0]
    assert vector("red fox and hen", "sentence_bert_config.json", max_seq_length=4) == pytest.approx(plain)
    assert vector("fox", "config_sentence_transformers.json", prompts={"query": "red "}) == pytest.approx(plain)
    modes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False, "pooling_mode_max_tokens": False}
    assert vector("red fox", "1_Pooling/config.json", **modes) @ plain < 0.9
