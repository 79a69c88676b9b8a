"""Choosing DINOv2 as the base model in the Train panel."""

import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

from model.inference.catalog import CATALOG, DINOV2
from tests.support.dinov2_weights import dinov2_weights
from tests.support.toy_factories import create_toy_dataset
from tests.support.train_panel_driver import start_training

__all__ = ["dinov2_weights"]


def test_backbone_is_downloaded_on_request_and_never_offered_as_a_detector(
    driver, dinov2_weights, monkeypatch, tmp_path
):
    dinov2_weights.rename(tmp_path / "model.safetensors")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/model.safetensors"
        monkeypatch.setitem(CATALOG, DINOV2.name, replace(DINOV2, urls=(url,)))
        window = driver.launch(create_toy_dataset(tmp_path / "shapes", image_count=12))
        config = driver.workspace.detection.config
        panel = driver.open_panel("train")
        driver.click_button("Advanced settings")
        driver.select_combo_item(panel.advanced.base_model_combo, DINOV2.title)
        start_training(driver, panel, epoch_count=1)
        driver.wait_until_idle()
        assert not DINOV2.is_downloaded
        driver.click_button("Download (88 MB)")
        driver.wait_until_idle()
        server.shutdown()
    assert DINOV2.is_downloaded
    assert "Press Train" in driver.notification_text
    assert panel.advanced.base_model.source == DINOV2.name
    assert driver.workspace.detection.config == config
    assert window.model_bar.model_combo.findData(DINOV2.name) == -1
