"""Speed and accuracy benchmarks. Baselines are measured in the same run as Boxwright."""
