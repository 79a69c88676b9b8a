"""A virtual X screen that takes real input events and can be read back. Needs Xvfb and openbox."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from Xlib import XK, X
from Xlib.display import Display
from Xlib.ext.xtest import fake_input

SCREEN_WIDTH = 1600
SCREEN_HEIGHT = 1000
LEFT_BUTTON = 1
WHEEL_UP_BUTTON = 4

_TIMEOUT_SECONDS = 20
_MIN_POLL_SECONDS = 0.0002
_WINDOW_MANAGER_STARTUP_SECONDS = 0.5
_OPENBOX_CONFIG = """<openbox_config xmlns="http://openbox.org/3.4/rc"><applications>
<application class="*" type="normal"><decor>no</decor><maximized>yes</maximized></application>
</applications></openbox_config>"""


class VirtualScreen:
    """Reads an X display's pixels, and sends it input through the XTEST extension."""

    def __init__(self, display_name: str) -> None:
        self.display_name = display_name
        self._display = Display(display_name)

    def read_pixels(self, x: int, y: int, width: int, height: int) -> NDArray[np.int16]:
        """Return a (height, width, 3) RGB region. The type is signed so that colors can be subtracted."""
        reply = self._display.screen().root.get_image(x, y, width, height, X.ZPixmap, 0xFFFFFFFF)
        return np.frombuffer(reply.data, np.uint8).reshape(height, width, 4)[..., 2::-1].astype(np.int16)

    def click_key(self, key_name: str) -> None:
        self._send_events(self._get_keycode(key_name), X.KeyPress, X.KeyRelease)

    @contextmanager
    def hold_key(self, key_name: str) -> Iterator[None]:
        self._send_events(self._get_keycode(key_name), X.KeyPress)
        try:
            yield
        finally:
            self._send_events(self._get_keycode(key_name), X.KeyRelease)

    def click_button(self, button: int = LEFT_BUTTON) -> None:
        self._send_events(button, X.ButtonPress, X.ButtonRelease)

    @contextmanager
    def hold_button(self, button: int = LEFT_BUTTON) -> Iterator[None]:
        self._send_events(button, X.ButtonPress)
        try:
            yield
        finally:
            self._send_events(button, X.ButtonRelease)

    def move_pointer(self, x: int, y: int) -> None:
        fake_input(self._display, X.MotionNotify, x=int(x), y=int(y))
        self._display.flush()

    def _get_keycode(self, key_name: str) -> int:
        return int(self._display.keysym_to_keycode(XK.string_to_keysym(key_name)))

    def _send_events(self, code: int, *event_types: int) -> None:
        for event_type in event_types:
            fake_input(self._display, event_type, code)
        self._display.flush()


def measure_latency_ms(condition: Callable[[], object], action: Callable[[], object] = lambda: None) -> float:
    """Call `action` and return the milliseconds until `condition()` is truthy. Raises `TimeoutError`."""
    start_time = time.perf_counter()
    action()
    while not condition():
        elapsed_seconds = time.perf_counter() - start_time
        if elapsed_seconds > _TIMEOUT_SECONDS:
            raise TimeoutError(f"the screen did not change within {_TIMEOUT_SECONDS} s")
        # Polling takes CPU time from the measured program, so the interval is 1 % of the elapsed time.
        time.sleep(max(elapsed_seconds / 100, _MIN_POLL_SECONDS))
    return (time.perf_counter() - start_time) * 1000


@contextmanager
def start_process(command: list[str], environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` with extra environment variables and its output discarded, and kill it on exit."""
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def start_virtual_screen(temporary_directory: Path) -> Iterator[VirtualScreen]:
    """Start Xvfb. Windows are maximized and undecorated, so that every program gets the same area."""
    config_path = temporary_directory / "openbox.xml"
    config_path.write_text(_OPENBOX_CONFIG)
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{SCREEN_WIDTH}x{SCREEN_HEIGHT}x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            screen = VirtualScreen(f":{server.stdout.readline().strip()}")
            with start_process(
                ["openbox", "--config-file", str(config_path)], {"DISPLAY": screen.display_name}
            ):
                time.sleep(_WINDOW_MANAGER_STARTUP_SECONDS)
                yield screen
        finally:
            server.terminate()
