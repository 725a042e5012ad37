"""Small sets of variants that still cover every axis value, or every pair of values."""

import itertools
import random


def cover(variant_type, names, strength):
    """Variants in which every `strength` (1 or 2) values of the named axes that can meet do meet."""
    candidates = list(variant_type.combinations(names))
    random.Random(0).shuffle(candidates)
    groups = list(itertools.combinations(names, min(strength, len(names))))
    meetings = [{(group, *(getattr(v, name) for name in group)) for group in groups} for v in candidates]
    missing, chosen = set().union(*meetings), []
    while missing:
        best = max(range(len(candidates)), key=lambda index: len(meetings[index] & missing))
        missing -= meetings[best]
        chosen.append(candidates[best])
    return chosen


def strength(config):
    return 2 if config.getoption("all") else 1


def label(variant):
    """The values that differ from the default."""
    default = vars(type(variant)())
    changed = {name: value for name, value in vars(variant).items() if value != default[name]}
    return ",".join(name if value is True else f"{name}={value}" for name, value in changed.items()) or "default"
