"""Named datasets, downloads, and the splits of a run."""
