import pytest

from leap import is_leap


@pytest.mark.weight(2)
def test_far_years():
    assert is_leap(2400) and not is_leap(2100)
