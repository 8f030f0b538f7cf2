"""Reports: one HTML file for each run, drawn from the run's folder."""
