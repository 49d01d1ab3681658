"""Score the agent on labelled sets with its own forecaster, and with amazon/chronos-bolt-tiny in its place.

Only the expected value and the spread come from the model. The width of the band, the smallest change that matters
and all that follows stay the same. It needs `pip install chronos-forecasting`, which the product does not.
"""

import argparse
import math
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from bench import public
from inquest.analysis import forecast
from inquest.analysis.measures.series import Floats

MODEL = "amazon/chronos-bolt-tiny"
HORIZON = 4
"""Steps ahead. An incident's window is a few samples of a coarse metric."""
DECILES_TO_SIGMA = 2.563
"""A normal distribution's first and ninth deciles lie this many deviations apart."""


def chronos() -> forecast.Forecaster:
    import torch
    from chronos import BaseChronosPipeline

    torch.set_num_threads(1)
    pipeline = BaseChronosPipeline.from_pretrained(MODEL)
    known: dict[bytes, Floats] = {}

    def predict(baseline: Floats, offset: float) -> tuple[float, float]:
        if (key := baseline.tobytes()) not in known:
            quantiles, _ = pipeline.predict_quantiles([torch.tensor(baseline)], HORIZON, [0.1, 0.5, 0.9])
            known[key] = np.maximum(quantiles[0].double().numpy().mean(axis=0), 0)
        low, usual, high = known[key]
        return float(usual), abs(math.log((high + offset) / (low + offset))) / DECILES_TO_SIGMA

    return predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = public.sets(parser.parse_args().folders)
    for name, forecaster in (("median and deviation", forecast.robust), (MODEL, chronos())):
        print(name)
        with patch("inquest.analysis.detect.band", partial(forecast.band, forecast=forecaster)):
            for folder in folders:
                print(" ", public.row(folder.name, public.score(public.cases(folder))), flush=True)


if __name__ == "__main__":
    main()
