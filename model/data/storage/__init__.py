"""Persistence: the label storage interface, the sidecar database and its journal, backups and locks."""
