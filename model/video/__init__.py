"""Video: reading and writing files, sampling frames, tracking boxes between frames, and stream URLs."""

from model.video.containers import VIDEO_SUFFIXES, is_video
from model.video.reader import VideoReader, is_video_file
from model.video.writer import VideoWriter

__all__ = ["VIDEO_SUFFIXES", "VideoReader", "VideoWriter", "is_video", "is_video_file"]
