"""The capture process, which decodes video files, cameras and streams, and its client."""
