"""The quality of free text to intent, on the public data in COLONY_TEST_DATA."""

import argparse
import csv
import io
import json
import os
import random
import time
from pathlib import Path

import numpy as np

from colonyforge.files import read_text
from colonyforge.models.classifier import Classifier

THRESHOLD = 0.5
OUTSIDE = "oos"
CHOOSING = 4  # how many of the signals choose between labels
WRITTEN = json.loads(Path(__file__).with_name("intents_described.json").read_bytes())
DESCRIPTIONS = {label: [pair[0]] for label, pair in WRITTEN["labels"].items()}
CHINESE = {label: [pair[1]] for label, pair in WRITTEN["labels"].items()}

Texts = dict[str, list[str]]


def load(name: str) -> Texts:
    path = Path(os.environ["COLONY_TEST_DATA"], "intents", f"{name}.csv")
    texts: Texts = {}
    for row in csv.DictReader(io.StringIO(read_text(path))):
        texts.setdefault(row["category"], []).append(row["text"])
    return texts


def few(texts: Texts, count: int) -> Texts:
    chance = random.Random(0)
    return {label: chance.sample(some, count) for label, some in texts.items()}


def report(name: str, trials: list[tuple[Texts, Texts]]) -> None:
    """Each trial is examples and questions. A question with any other label is out of scope."""
    right, passed, refused, seconds = [], [], [], []
    for examples, questions in trials:
        classifier = Classifier(examples)
        for label, texts in questions.items():
            for text in texts:
                start = time.process_time()
                best, confidence = classifier.rank(text)[0]
                seconds.append(time.process_time() - start)
                if label in examples:
                    right.append(best == label)
                    passed.append(best == label and confidence >= THRESHOLD)
                else:
                    refused.append(confidence < THRESHOLD)
    shares = [f"{np.mean(each):.2%} of {len(each):,}" if each else "" for each in (right, refused)]
    cells = [
        name,
        shares[0],
        f"{np.mean(passed):.2%}",
        shares[1],
        f"{np.median(seconds) * 1e3:.0f}",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def measure() -> None:
    print("| Examples | Accuracy | Right and accepted | Out of scope refused | CPU ms |")
    print("|---|--:|--:|--:|--:|")
    banking, test = load("banking77_train"), load("banking77_test")
    report("Banking77, all", [(banking, test)])
    report("Banking77, 5 a label", [(few(banking, 5), test)])
    clinc, validation = load("clinc150_train"), load("clinc150_val")
    del clinc[OUTSIDE]
    report("CLINC150, all", [(clinc, validation)])
    report("CLINC150, 5 a label", [(few(clinc, 5), validation)])
    labels = list(DESCRIPTIONS)
    for size in (1, 3):
        trials = []
        for start in range(0, len(labels), size):
            some = labels[start : start + size]
            questions = {label: validation[label] for label in some}
            questions[OUTSIDE] = random.Random(start).sample(validation[OUTSIDE], 20)
            trials.append(({label: DESCRIPTIONS[label] for label in some}, questions))
        report(f"CLINC150, descriptions only, {size} at a time", trials)


def calibrate() -> None:
    """Fits the classifier's weights on projects of many sizes, drawn from training data only."""
    clinc, banking = load("clinc150_train"), load("banking77_train")
    outside = clinc.pop(OUTSIDE)
    chance = random.Random(0)
    cases: dict[str, list] = {}

    def project(source: Texts, size: int, shots: int, chinese: bool = False) -> None:
        described = source is clinc and (chinese or size <= len(DESCRIPTIONS))
        labels = sorted(chance.sample(sorted(DESCRIPTIONS if described else source), size))
        pools = {label: chance.sample(source[label], len(source[label])) for label in labels}
        examples = {label: pools[label][5 : 5 + shots] or DESCRIPTIONS[label] for label in labels}
        asked = CHINESE if chinese else pools
        others = [CHINESE[label][0] for label in CHINESE if label not in labels]
        if not chinese:
            others = outside + [clinc[label][0] for label in clinc if label not in labels]
        if source is banking and size < len(banking):  # near misses: the same trade's other needs
            others = [banking[label][0] for label in banking if label not in labels]
        noise = [text for text in WRITTEN["gibberish"] if text.isascii() != chinese]
        classifier = Classifier(examples)
        scale = 1 + size // 10
        questions = [(text, -1) for text in chance.choices(others, k=6 * scale)]
        questions += [(text, -1) for text in chance.choices(noise, k=2 * scale)]
        for at in chance.choices(range(size), k=10 * scale):
            questions.append((chance.choice(asked[labels[at]][:5]), at))
        for text, truth in questions:
            model, signals = classifier.signals(text)
            cases.setdefault(model, []).append((signals, truth))

    for _ in range(8):
        for size in (1, 2, 4, 10):
            for shots in (0, 0, 2, 5, 25):
                project(clinc, size, shots)
                project(clinc, size, shots, chinese=True)
            for shots in (3, 10):
                project(banking, size, shots)
    for shots in (5, 95):
        project(clinc, 150, shots)
        for _ in range(2):
            project(banking, 77, shots)
    for model, seen in cases.items():
        which = fit([(signals[:, :CHOOSING], truth) for signals, truth in seen if truth >= 0])
        whether = []
        for signals, truth in seen:
            best = signals[np.argmax(signals[:, :CHOOSING] @ which)]
            whether.append((np.stack([0 * best, best]), int(truth >= 0)))
        print(model, (tuple(which.round(2).tolist()), tuple(fit(whether).round(2).tolist())))


def fit(cases: list) -> np.ndarray:
    """The weights under which a softmax over each case's rows favours its true row (Newton)."""
    weights = np.zeros(cases[0][0].shape[1])
    penalty = 0.01
    for _ in range(20):
        slope, curvature = -penalty * weights, penalty * np.eye(len(weights))
        for rows, truth in cases:
            chances = np.exp(rows @ weights - (rows @ weights).max())
            chances /= chances.sum()
            centred = rows - chances @ rows
            slope += centred[truth]
            curvature += centred.T * chances @ centred
        weights += 0.5 * np.linalg.solve(curvature, slope)
    return weights


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.intents", description=__doc__)
    parser.add_argument("--calibrate", action="store_true", help=calibrate.__doc__)
    (calibrate if parser.parse_args().calibrate else measure)()
