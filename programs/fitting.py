"""Fitting a classifier: a linear support vector machine for each class, with its confidence set on held-out rows."""

import base64
import json
import warnings
import zlib
from array import array
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from burnish.runtime.embeddings import encoder_named
from burnish.runtime.neighbours import Pool
from burnish.runtime.weights import Weights, classes_of, decide, hashes_and_text

FOLDS, HELD_OUT_ROWS = 4, 150  # folds are held out in turn, until so many rows have been
MOST_HELD_OUT = 1000
MEANING_SCALE = 1.5  # an embedding's length, beside a wording's 1
FIRST_RIVALS, ROUNDS = 1000, 3
ALL_WEIGHTS, CLASS_WEIGHTS = 200_000, 1000  # the classes share so many weights, and each may have at least so many
BARS = (0.0, -0.15, -0.3, -0.45, -0.6)
UNUSUAL_SHARE = 0.05  # at most so many of the held-out rows count as like no train row
CLOSE_COSINE = 0.4

HeldOut = tuple[dict[str, Any], list[float], float]  # a row, its scores, and its familiarity


def fit(pool: Pool) -> Weights:
    members: dict[tuple[str, str], list[int]] = {}
    for name in pool.outputs:
        for number, row in enumerate(pool.rows):
            for value in classes_of(row[name]):
                members.setdefault((name, json.dumps(value, sort_keys=True)), []).append(number)
    classes = {name: [json.loads(value) for own, value in members if own == name] for name in pool.outputs}
    table, hashes, scales, checksums = _table(pool)
    folds = checksums % FOLDS  # rows with one wording share a fold, so that no copy flatters the confidence

    def fitted(rows: Any) -> Weights:
        own = [np.isin(rows, numbers) for numbers in members.values()]
        weights, biases = _fit_classes(table[rows], own, len(hashes))
        weights = sparse.diags_array(scales) @ weights
        unit = float(abs(weights).max() / 127) or 1.0
        weights = (weights / unit).rint().tocsr()
        weights.eliminate_zeros()
        wording, meanings = weights[: len(hashes)].tocoo(), weights[len(hashes) :].toarray()
        sums = (table[rows, len(hashes) :].T @ sparse.csc_matrix(np.transpose(own))).toarray()
        return Weights(
            classes=classes,
            biases=biases,
            unit=unit,
            hashes=_packed(hashes[wording.row], "<u4"),
            owners=_packed(wording.col, "<u4"),
            values=_packed(wording.data),
            meanings=_packed(meanings),
            centres=_packed(np.rint(127 * sums / np.linalg.norm(sums, axis=0).clip(1e-9))),
            learned=_packed(np.unique(checksums), "<u8"),
            embeddings=pool.embeddings,
        )

    held_out: list[HeldOut] = []
    for fold in np.unique(folds):
        if len(held_out) < HELD_OUT_ROWS and (folds != fold).any():
            others, rows = fitted(np.flatnonzero(folds != fold)), np.flatnonzero(folds == fold)[:MOST_HELD_OUT]
            held_out += [(pool.rows[n], *others.scores([pool.rows[n][name] for name in pool.inputs])) for n in rows]
    return _calibrated(fitted(np.arange(len(pool.rows))), held_out)


def _packed(numbers: Any, kind: str = "i1") -> str:
    return base64.b64encode(zlib.compress(numbers.astype(kind).tobytes())).decode()


def _table(pool: Pool) -> tuple[Any, Any, Any, Any]:
    """The rows' features; the hash of each wording column; each column's scale, larger if rare; each row's checksum."""
    found, ends, texts, checksums = array("I"), [0], [], []
    for row in pool.rows:
        own, text = hashes_and_text([row[name] for name in pool.inputs])
        found.extend(own)
        ends.append(len(found))
        texts.append(text)
        checksums.append(sum(own))
    found.append(0)  # of no row, so that rows with no word still make a table
    hashes, columns, counts = np.unique(found, return_inverse=True, return_counts=True)
    rarity, sizes = np.log(len(texts) / counts).clip(0) + 1, np.diff(ends)
    scales = np.sqrt(rarity / np.average(rarity, weights=counts))
    entries = scales[columns[:-1]] / np.sqrt(np.repeat(sizes, sizes))
    table = sparse.csr_matrix((entries, columns[:-1], ends), shape=(len(texts), len(hashes)))
    if pool.embeddings:
        vectors = encoder_named(pool.embeddings)(texts) * (sizes > 0)[:, None]
        table = sparse.hstack([table, sparse.csr_matrix(MEANING_SCALE * vectors)], format="csr")
        scales = np.append(scales, [MEANING_SCALE] * vectors.shape[1])
    return table, hashes, scales, np.array(checksums)


def _fit_classes(table: Any, classes: list[Any], wording: int) -> tuple[Any, list[float]]:
    """A column of weights and a bias for each class. Of the first `wording` weights, only the largest are kept."""
    # An empty row, which is of no class, keeps a query with no known feature from getting the commonest one.
    table = sparse.vstack([table, sparse.csr_matrix((1, table.shape[1]))], format="csr")
    kept, usual = max(ALL_WEIGHTS // len(classes), CLASS_WEIGHTS), np.mean([own.sum() for own in classes])
    cost, columns, biases = 1.0 if table.shape[1] > wording else 2.0, [], []
    for own in classes:
        machine = LinearSVC(C=cost, tol=0.1, dual=True, class_weight={True: usual / max(own.sum(), 1)}, random_state=0)
        weights, bias = _fit_class(machine, table, np.append(own, False))
        used = np.flatnonzero(weights[:wording])
        weights[used[np.argsort(abs(weights[used]), kind="stable")[:-kept]]] = 0
        columns.append(sparse.csc_matrix(weights[:, None]))
        biases.append(round(float(bias), 4))
    return sparse.hstack(columns, format="csr"), biases


def _fit_class(machine: Any, table: Any, is_own: Any) -> tuple[Any, float]:
    """Rows far from a class do not move its weights. So start with the nearest, and add those that it misjudges."""
    if not is_own.any():  # its only rows are held out
        return np.zeros(table.shape[1]), -1.0
    nearest = np.argsort(table @ table[is_own].sum(axis=0).A1, kind="stable")[-FIRST_RIVALS:]
    active, counts = is_own.copy(), np.append(np.ones(len(is_own) - 1), 10.0)
    active[[*nearest, -1]] = True
    for _ in range(ROUNDS):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            machine.fit(table[active], is_own[active], counts[active])
        weights, bias = machine.coef_[0], machine.intercept_[0]
        if not (misjudged := (table @ weights + bias > -0.95) & ~active).any():
            break
        active |= misjudged
    return weights, bias


def _calibrated(weights: Weights, held_out: list[HeldOut]) -> Weights:
    def outcomes(bar: float) -> list[tuple[float, bool]]:
        decisions = [(row, decide(weights.classes, scores, bar)) for row, scores, _ in held_out]
        return [(it.lead, all(_is_same(row[name], it.outputs[name]) for name in it.outputs)) for row, it in decisions]

    bar = max(BARS, key=lambda bar: sum(right for _, right in outcomes(bar)))
    leads, rights = zip((0.0, False), (2.0, True), *outcomes(bar), strict=True)  # two imagined rows, in case all agree
    odds = LogisticRegression(C=10).fit(np.array(leads)[:, None], rights)
    # However alike the train rows are, a score over 0 or a close cosine is familiar. That of no known feature is not.
    least, most = (0.0, CLOSE_COSINE) if weights.embeddings else (max(weights.biases) + 0.1, 0.0)
    unusual = np.quantile([max(familiarity, least) for *_, familiarity in held_out] or [most], UNUSUAL_SHARE)
    floor, slope, offset = np.round([max(min(unusual, most), least), odds.coef_[0, 0], odds.intercept_[0]], 4).tolist()
    return replace(weights, bar=bar, floor=floor, slope=slope, offset=offset)


def _is_same(label: Any, answer: Any) -> bool:
    return {*map(repr, classes_of(label))} == {*map(repr, classes_of(answer))}
