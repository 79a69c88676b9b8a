"""Run time of dataset operations, evaluation and commands on large inputs."""
