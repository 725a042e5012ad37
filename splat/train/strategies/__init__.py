"""Densification: where splats are added, and which are dropped."""

from splat.train.strategies.base import Strategy
from splat.train.strategies.classic import Classic
from splat.train.strategies.error import ErrorDriven
from splat.train.strategies.mcmc import Mcmc

__all__ = ["STRATEGIES", "Strategy"]

STRATEGIES: dict[str, type[Strategy]] = {
    "error": ErrorDriven,
    "mcmc": Mcmc,
    "classic": Classic,
    "none": Strategy,
}
