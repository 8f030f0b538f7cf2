"""Speed and quality targets, measured against their baselines."""
