"""Operates the Train panel through a `WindowDriver`."""

from PySide6.QtTest import QTest


def start_training(driver, panel, epoch_count):
    """Enter `epoch_count` in the advanced settings, click Train, and return the `TrainingRunState`."""
    if panel.advanced.fields.isHidden():
        driver.click_button("Advanced settings")
    panel.advanced.epochs.selectAll()
    QTest.keyClicks(panel.advanced.epochs, str(epoch_count))
    driver.click_button("Train")
    return panel.training.run_state


def wait_for_training(driver, run_state):
    driver.wait_until(lambda: run_state.is_finished, timeout_seconds=90)
    driver.wait_until_idle()
