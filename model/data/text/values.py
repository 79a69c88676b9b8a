"""Parse and format the scalar values in label files."""

from model.boxes import Size
from model.data.text.encoding import check_name_encoding


def format_coordinate(value: float) -> str:
    """Format a pixel coordinate with at most three decimals and no trailing zeros."""
    # Adding 0.0 turns -0.0 into 0.0.
    return f"{round(value, 3) + 0.0:.3f}".rstrip("0").rstrip(".")


def round_coordinate(value: float) -> float:
    """Round a pixel coordinate to three decimals. A whole number becomes an `int`, for shorter JSON."""
    rounded = round(value, 3)
    return int(rounded) if rounded == int(rounded) else rounded


def parse_size(width: object, height: object) -> Size | None:
    """Parse the image size declared in a label file. Return None unless both values are positive numbers."""
    try:
        size = round(float(str(width))), round(float(str(height)))
    except ValueError, OverflowError:
        return None
    return size if min(size) > 0 else None


def sanitize_class_name(value: object) -> str:
    """Strip whitespace and escape lone surrogates, which JSON and YAML allow but UTF-8 cannot encode."""
    check_name_encoding(str(value))
    return str(value).strip().encode(errors="backslashreplace").decode()


def is_true(value: object) -> bool:
    """Return whether a flag such as `difficult` is set, in any of its spellings in XML and JSON."""
    return str(value).strip().lower() in ("1", "true", "yes")
