"""When retraining is suggested."""

from model.review.retraining import suggest_training_seconds


def test_training_is_suggested_when_example_count_doubles():
    seconds_by_count = {0: 0}
    for labeled_count in range(800):
        if seconds := suggest_training_seconds(labeled_count, max(seconds_by_count)):
            seconds_by_count[labeled_count] = seconds
    assert seconds_by_count == {0: 0, 10: 15, 20: 15, 40: 15, 80: 60, 160: 60, 320: 60, 520: 60, 720: 60}
