"""Readers and writers for Darknet's .cfg, .weights, .conv.N and .names files."""
