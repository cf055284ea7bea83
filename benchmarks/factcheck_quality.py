"""How well the embedded checker tells supported claims from others.

    COLONY_TEST_DATA=... python -m benchmarks.factcheck_quality [--fit] [--cache FILE]

Articles are split in two by a hash. `--fit` reads only the tuning half and prints weights for
`grounding/support.py`; without it, the other half and WiCE are scored with the weights in the code.
"""

import argparse
import json
import os
import shelve
import time
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path

import numpy as np

from colonyforge.grounding.sources import Source
from colonyforge.grounding.support import Reading, assess, probability, read
from colonyforge.models.entailment import entails

PENALTY = 1.0
COST_OF_ACCEPTING = 1.5  # a false claim, against that of rejecting a true one


def rows(name):
    path = Path(os.environ["COLONY_TEST_DATA"], "factcheck", f"{name}.jsonl")
    return map(json.loads, path.read_text(encoding="utf-8").splitlines())


def qags(name, tuning):
    """Each source, claim and whether most annotators found it supported."""
    for row in rows(name):
        if sha256(row["article"].encode()).digest()[0] % 2 != tuning:
            continue
        source = Source(row["article"])
        for claim in row["summary_sentences"]:
            votes = [answer["response"] == "yes" for answer in claim["responses"]]
            yield source, claim["sentence"], 2 * sum(votes) > len(votes)


def wice():
    for row in rows("wice_dev"):
        yield Source("\n\n".join(row["evidence"])), row["claim"], row["label"] == "supported"


def written(tuning):
    lines = Path(__file__).with_name("factcheck_cases.txt").read_text(encoding="utf-8").splitlines()
    blocks = "\n".join(line for line in lines if not line.startswith("#")).split("\n\n")
    for block in blocks[not tuning :: 2]:
        text, *claims = block.splitlines()
        for claim in claims:
            yield Source(text), claim[2:], claim[0] == "+"


def data_sets(tuning):
    found = {
        "CNN/DM": qags("qags_cnndm", tuning),
        "XSum": qags("qags_xsum", tuning),
        "written": written(tuning),
    }
    return found if tuning else found | {"WiCE": wice()}


def remembering(cache):
    def scores(pairs):
        keys = [sha256(json.dumps(pair).encode()).hexdigest() for pair in pairs]
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in cache}
        cache.update(zip(new, entails(list(new.values())), strict=True))
        return [cache[key] for key in keys]

    return scores


def auc(scores, labels):
    gaps = scores[labels][:, None] - scores[~labels][None, :]
    return float(np.mean((gaps > 0) + (gaps == 0) / 2))


def report(name, scores, labels):
    scores, labels = np.array(scores), np.array(labels)
    draws = np.random.default_rng(0).integers(len(labels), size=(500, len(labels)))
    low, high = np.quantile([auc(scores[draw], labels[draw]) for draw in draws], [0.025, 0.975])
    passed = scores >= 0.5
    print(
        f"{name:8} {len(labels):4} claims  AUC {auc(scores, labels):.2f} ({low:.2f} to {high:.2f})"
        f"  false acceptance {passed[~labels].sum()}/{(~labels).sum()}"
        f"  false rejection {(~passed)[labels].sum()}/{labels.sum()}"
    )


def fit(sets):
    """Ridge logistic regression. Each set weighs the same, whatever its size and its labels."""
    signals, labels, shares = [], [], []
    for cases in sets:
        for reading, label in cases:
            if isinstance(reading, Reading):
                signals.append(reading.signals)
                labels.append(label)
                cost = 1 if label else COST_OF_ACCEPTING
                shares.append(50 * cost / sum(other == label for _, other in cases))
    table = np.array([list(row.values()) for row in signals])
    weights, ridge = np.zeros(table.shape[1]), PENALTY * np.eye(table.shape[1])
    for _ in range(25):
        chance = 1 / (1 + np.exp(-table @ weights))
        slope = table.T @ (shares * (chance - labels)) + ridge @ weights
        weights -= np.linalg.solve(
            table.T * (shares * chance * (1 - chance)) @ table + ridge, slope
        )
    return dict(zip(signals[0], weights.round(2).tolist(), strict=True))


def tune(scores):
    sets = {
        name: [(read(source, claim, scores), label) for source, claim, label in cases]
        for name, cases in data_sets(tuning=True).items()
    }
    weights = fit(sets.values())
    print("WEIGHTS =", weights)
    for name, cases in sets.items():
        found = [
            probability(one.signals, weights) if isinstance(one, Reading) else one.score
            for one, _ in cases
        ]
        report(name, found, [label for _, label in cases])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--cache", help="a file that keeps entailment scores between runs")
    options = parser.parse_args()
    with shelve.open(options.cache) if options.cache else nullcontext({}) as cache:
        scores = remembering(cache)
        if options.fit:
            tune(scores)
        else:
            for name, cases in data_sets(tuning=False).items():
                found = [(assess(text, claim, scores).score, label) for text, claim, label in cases]
                report(name, *zip(*found, strict=True))
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
