"""When text is really numbers, whether it is in a frame or in a file."""

_SPACES = " \u00a0\u2009\u202f"
_DRESSING = f"[-+\u2212$€£¥%()'\t{_SPACES}]*"
_GROUPING = f"'\u2019_{_SPACES}"
_DIGITS = rf"\d+([,{_GROUPING}]\d+)*(\.\d*)?|\d+([.{_GROUPING}]\d{{3}})+(,\d*)?|[.,]\d+"

# What a person would call a number: also "1,234.5", "1.234,5", "(12)", "$5" and "12 %". For `re` and for pyarrow.
NUMBER_LIKE = rf"^{_DRESSING}({_DIGITS})([eE][-+]?\d+)?{_DRESSING}$"


def is_really_numbers(n_numbers: int, n_words: int, n_distinct_words: int) -> bool:
    """A single word among numbers is a marker for missing values, however common it is."""
    return n_numbers > 0 and (n_numbers >= n_words or n_distinct_words == 1)
