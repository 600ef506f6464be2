"""Checks the conformal thresholds in a fixture against crepes, SciPy and NumPy, independent libraries.

A Rust test checks Decigate's own code against the same fixture. `--write` makes it afresh, from those alone.
Needs: pip install crepes==0.9.1 scikit-learn
"""

import argparse
import json
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
from crepes import ConformalClassifier
from scipy.stats import beta

FIXTURE = Path(__file__).parents[2] / "specs/src/calibration/tests/crepes.json"
# Scores are whole thousandths, so that trying each of them finds a threshold exactly.
SCALE = 1000
# Each floor, with class sizes on both sides of every change of rank.
SIZES = {
    "0.5": [1, 2, 3],
    "0.8": [3, 4, 8, 9],
    "0.9": [8, 9, 18, 19, 29],
    "0.95": [18, 19, 20, 38, 39, 59, 120],
    "0.975": [38, 39, 79],
    "0.99": [98, 99, 199],
}
# The same for floors that hold with 95% confidence.
RISK = 0.05
ASSURED_SIZES = {
    "0.8": [13, 14, 21, 22],
    "0.9": [28, 29, 45, 46],
    "0.95": [58, 59, 92, 93, 124],
}


def level(floor: str, size: int, risk: float | None) -> float:
    """The p-value that a score must exceed to be kept, among `size` examples."""
    # The floor is read as a fraction: in binary, 1 - 0.9 is less than 0.1.
    miss = float(1 - Fraction(floor))
    if risk is None:
        return miss
    # The share of new scores below the k-th lowest of n has a Beta(k, n + 1 - k) distribution.
    ranks = [k for k in range(1, size + 1) if beta.sf(miss, k, size + 1 - k) <= risk]
    return (max(ranks, default=0) + 0.5) / (size + 1)


def thresholds(floor: str, risk: float | None, classes: list[list[int]]) -> list[int | None]:
    """Each class's least score that a Mondrian conformal classifier keeps; None where it keeps any score."""
    bins = np.concatenate([np.full(len(scores), index) for index, scores in enumerate(classes)])
    classifier = ConformalClassifier().fit(SCALE - np.concatenate(classes), bins=bins)
    probes = np.arange(-1, SCALE + 1)
    found: list[int | None] = []
    for index, scores in enumerate(classes):
        p_values = classifier.predict_p(SCALE - probes, bins=np.full(len(probes), index), smoothing=False)
        least = int(probes[p_values > level(floor, len(scores), risk)].min())
        found.append(least if least >= 0 else None)
    return found


def interpolated(floor: str, risk: float | None, classes: list[list[int]]) -> list[float | None]:
    """The thresholds of a fit with a head, which may lie between two scores. Each score is one more, to have a log."""
    found: list[float | None] = []
    for scores, exact in zip(classes, thresholds(floor, risk, classes), strict=True):
        if exact is None:
            found.append(None)
        elif risk is not None:
            found.append(exact + 1.0)
        else:
            quantile = np.quantile(np.log1p(scores), level(floor, len(scores), None), method="weibull")
            found.append(round(float(np.exp(quantile)), 6))
    return found


def expected(floor: str, risk: float | None, classes: list[list[int]]) -> dict[str, object]:
    return {
        "floor": float(floor),
        "risk": risk,
        "thresholds": thresholds(floor, risk, classes),
        "interpolated": interpolated(floor, risk, classes),
        "scores": classes,
    }


def write() -> None:
    random = np.random.default_rng(7)
    cases = []
    on_average = [(floor, None, sizes) for floor, sizes in SIZES.items()]
    assured = [(floor, RISK, sizes) for floor, sizes in ASSURED_SIZES.items()]
    for floor, risk, sizes in [*on_average, *assured]:
        # The coarse step gives ties and exact zeros, as a backend that rounds does.
        for step in (1, 100):
            classes = [(random.beta(2, 1, size) * SCALE // step * step).astype(int).tolist() for size in sizes]
            cases.append(json.dumps(expected(floor, risk, classes), separators=(",", ":")))
    FIXTURE.write_text("[\n" + ",\n".join(cases) + "\n]\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="make the fixture afresh")
    if parser.parse_args().write:
        write()
    cases = json.loads(FIXTURE.read_text(encoding="utf-8"))
    wrong = [case for case in cases if expected(str(case["floor"]), case["risk"], case["scores"]) != case]
    for case in wrong:
        print(f"crepes disagrees with the fixture at floor {case['floor']}", file=sys.stderr)
    print(f"{len(cases) - len(wrong)} of {len(cases)} cases agree with crepes")
    return 1 if wrong or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
