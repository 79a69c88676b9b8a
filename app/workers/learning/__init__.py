"""The worker process of online learning and Find similar."""
