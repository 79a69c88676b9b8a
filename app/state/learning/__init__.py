"""Online learning and Find similar: their training samples, worker process and proposals."""
