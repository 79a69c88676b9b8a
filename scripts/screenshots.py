"""Renders the screenshots in docs/images from the real window: `python -m scripts.screenshots`.

The images are the bundled samples and generated shapes, so the screenshots need no third-party license.
"""

import os
import random
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageQt

from app.samples import copy_samples
from app.settings import Settings
from benchmarks.gui.application import create_application
from model.inference.config import DetectorConfig
from tests.support.train_panel_driver import start_training
from tests.support.window_driver import WindowDriver

OUTPUT_DIRECTORY = Path(__file__).parent.parent / "docs" / "images"
CLASS_NAMES = ("circle", "square", "triangle")
IMAGE_SIZE = (400, 320)
EPOCH_COUNT = 2


def generate_dataset(root: Path, image_count: int = 60) -> None:
    """Write a YOLO dataset of shapes in which about 5% of the labels have a random class."""
    rng = random.Random(0)
    width, height = IMAGE_SIZE
    root.mkdir()
    (root / "classes.txt").write_text("\n".join(CLASS_NAMES))
    for image_index in range(image_count):
        image = Image.new("RGB", IMAGE_SIZE, f"hsl({rng.randrange(360)}, 20%, 85%)")
        draw = ImageDraw.Draw(image)
        rows = []
        for x, y in rng.sample([(100, 80), (300, 80), (100, 240), (300, 240)], 3):
            x += rng.randint(-35, 35)
            y += rng.randint(-15, 15)
            radius = rng.randint(25, 60)
            class_id = rng.randrange(3)
            color = f"hsl({rng.randrange(360)}, 55%, 50%)"
            xyxy = (x - radius, y - radius, x + radius, y + radius)
            if class_id == 2:
                draw.polygon([(x, y - radius), (x - radius, y + radius), xyxy[2:]], color)
            else:
                (draw.rectangle if class_id else draw.ellipse)(xyxy, color)
            if rng.random() < 0.05:
                class_id = rng.randrange(3)
            rows.append(f"{class_id} {x / width} {y / height} {2 * radius / width} {2 * radius / height}\n")
        image.save(root / f"{image_index:03}.png")
        (root / f"{image_index:03}.txt").write_text("".join(rows))


def save_screenshot(driver: WindowDriver, name: str) -> None:
    """Wait for all background work, then save the window as `name`.webp."""
    driver.wait_until(lambda: not driver.workspace.jobs.running_jobs, timeout_seconds=600)
    driver.wait_until_idle()
    driver.process_events_for(0.5)
    ImageQt.fromqpixmap(driver.window.grab()).save(OUTPUT_DIRECTORY / f"{name}.webp", quality=85)


def main() -> None:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with create_application() as temporary_directory:
        Settings(appearance="light").save()
        driver = WindowDriver(pytest.MonkeyPatch())
        driver.launch(copy_samples() / "collage.jpg", DetectorConfig())
        save_screenshot(driver, "window")

        generate_dataset(temporary_directory / "shapes")
        driver.launch(temporary_directory / "shapes", DetectorConfig())
        run_state = start_training(driver, driver.open_panel("train"), epoch_count=EPOCH_COUNT)
        driver.wait_until(lambda: run_state.is_finished, timeout_seconds=600)
        save_screenshot(driver, "train")

        for panel_name, button_text in (("evaluate", "Evaluate"), ("review", "Run audit")):
            driver.open_panel(panel_name)
            driver.wait_until_idle()
            driver.click_button(button_text)
            save_screenshot(driver, panel_name)
        driver.close_windows()


if __name__ == "__main__":
    main()
