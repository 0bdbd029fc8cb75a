"""What GPUs have lately cost on Runpod, for estimates. A run is charged the live price."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from aitai_backend_ssh import Offer

DATE = "November 2026"


class Market(NamedTuple):
    usd_per_hour: float
    """For one GPU on the secure cloud, from rental logs that others published."""
    share: float
    """Of the jobs of the "AI Trains AI" experiment, whose ladder took the best GPU in stock."""


MARKETS = {
    "NVIDIA RTX A5000": Market(0.27, 0.01),
    "NVIDIA A40": Market(0.59, 0.64),
    "NVIDIA GeForce RTX 4090": Market(0.89, 0.32),
    "NVIDIA RTX A6000": Market(0.69, 0.03),
}


def expected_price(offers: Sequence[Offer]) -> float | None:
    """The hourly price of a machine from this ladder, or None if one of its GPUs isn't listed."""
    if any(offer.gpu not in MARKETS for offer in offers):
        return None
    prices = [min(o.usd_per_hour, MARKETS[o.gpu].usd_per_hour * o.count) for o in offers]
    return fmean(prices, [MARKETS[offer.gpu].share for offer in offers])
