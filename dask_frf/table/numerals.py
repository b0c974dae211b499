"""Tell when text is really numbers, whether it is in a frame or in a file."""

_SPACES = " \u00a0\u2009\u202f"
_SIGNS_AND_UNITS = f"[-+\u2212$€£¥%()'\t{_SPACES}]*"
_SEPARATORS = f"'\u2019_{_SPACES}"
_DIGITS = rf"\d+([,{_SEPARATORS}]\d+)*(\.\d*)?|\d+([.{_SEPARATORS}]\d{{3}})+(,\d*)?|[.,]\d+"

# This matches what a person would call a number, such as "1,234.5", "1.234,5", "(12)", "$5" and "12 %".
# It must suit both `re` and pyarrow.
NUMBER_LIKE = rf"^{_SIGNS_AND_UNITS}({_DIGITS})([eE][-+]?\d+)?{_SIGNS_AND_UNITS}$"


def is_really_numbers(n_numbers: int, n_words: int, n_distinct_words: int) -> bool:
    """Say whether a column of text is numeric. One distinct word marks missing values, however common it is."""
    return n_numbers > 0 and (n_numbers >= n_words or n_distinct_words == 1)
