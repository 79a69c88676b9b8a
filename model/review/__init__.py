"""Model-assisted labeling and label quality: active learning, auto-labeling, audits and statistics."""
