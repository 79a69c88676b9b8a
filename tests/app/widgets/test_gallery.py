"""The virtualized gallery's layout."""

from pathlib import Path

from app.widgets.gallery import Gallery, GalleryTile
from app.workers.crop_loader import create_crop_loader
from tests.support.waiting import wait_until


def test_scroll_bar_shows_only_when_needed_and_does_not_resize_tiles(qtbot):
    gallery = Gallery(create_crop_loader, "Crops")
    qtbot.addWidget(gallery)
    gallery.resize(380, 500)
    gallery.show()
    first_rect = gallery.get_tile_rect(0)
    for count, is_scrollable in ((0, False), (50, True), (3, False)):
        gallery.set_tiles(count, lambda _: GalleryTile((Path("absent.png"), ()), "", ""))
        assert wait_until(
            lambda is_scrollable=is_scrollable: gallery.verticalScrollBar().isVisible() == is_scrollable
        )
        assert gallery.get_tile_rect(0) == first_rect
    gallery.close_loader()
