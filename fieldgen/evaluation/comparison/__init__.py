"""Every score of some generators at once, with intervals, beside a floor and the baselines."""
