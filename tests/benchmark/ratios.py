"""Ratios of paired runs, since one run proves little."""

from statistics import mean


def ratios(runs, baselines):
    """For each measure, its ratio in each seed. Both arguments have a row of measures for each seed."""
    rows = []
    for run, baseline in zip(runs, baselines, strict=True):
        rows.append([value / base for value, base in zip(run, baseline, strict=True)])
    return list(zip(*rows, strict=True))


def with_range(values):
    return f"{mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"
