from leap import is_leap


def test_every_fourth_year():
    assert is_leap(2024) and not is_leap(2023)


def test_centuries():
    assert is_leap(2000) and not is_leap(1900)
