"""Recognize the common spellings of a date, so that a column of dates is never taken for categories."""

_YEAR = r"(1[5-9]|2[01]|99)\d\d"
_MONTH = r"(0?[1-9]|1[0-2])"
_DAY = r"[0-3]?\d(st|nd|rd|th|er)?"
_UP_TO_31 = r"([0-2]?\d|3[01])"
_DAY_AND_MONTH = (
    rf"({_UP_TO_31}[-/.](0?\d|1[0-2])|(0?\d|1[0-2])[-/.]{_UP_TO_31})"  # in either order; 00 stands for unknown
)
_PADDED_DAY_AND_MONTH = r"(([0-2]\d|3[01])[-.](0\d|1[0-2])|(0\d|1[0-2])[-.]([0-2]\d|3[01]))"
# The names are in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAME = (
    r"(jan(uary|uar|uari|v|vier|eiro)?|ene(ro)?|gen(naio)?|feb(ruary|ruar|ruari|rero|braio)?|f[eé]v(r|rier|ereiro)?"
    r"|mar(ch|s|zo|ço)?|mär(z)?|mrz|mrt|maart|apr(il|ile)?|avr(il)?|abr(il)?|may(o)?|mai(o)?|mei|mag(gio)?"
    r"|jun(e|i|io|ho)?|juin|giu(gno)?|jul(y|i|io|ho)?|juil(l|let)?|lug(lio)?|aug(ust|ustus)?|août|ago(sto)?"
    r"|sep(t|tember|tembre|tiembre)?|set(tembre|embro)?|o[ck]t(ober|obre|ubre)?|ott(obre)?|out(ubro)?"
    r"|nov(ember|embre|iembre|embro)?|d[eéi][cz](ember|embre|iembre|embro)?)\.?"
)
_GAP = r"(?:[-/., ]*| de )"
_TIME = r"\d\d?[:.h]\d\d"
_DATES = (
    rf"\d{{4}}[-/.]{_DAY_AND_MONTH}",
    rf"{_DAY_AND_MONTH}[-/.]\d{{4}}",
    rf"{_UP_TO_31}/{_UP_TO_31}/\d\d|\d\d/{_MONTH}/{_UP_TO_31}",
    rf"\d\d[-.]{_PADDED_DAY_AND_MONTH}|{_PADDED_DAY_AND_MONTH}[-.]\d\d",
    rf"{_YEAR}[-_. ]+{_MONTH}[-_. ]+{_DAY}\.?|{_DAY}\.? {_MONTH}\.? {_YEAR}",
    rf"{_YEAR}[-/m]{_MONTH}|{_MONTH}[-/]{_YEAR}",
    rf"({_DAY}( of)?{_GAP})?{_MONTH_NAME}{_GAP}'?(\d\d|\d{{4}})",
    rf"{_MONTH_NAME}{_GAP}{_DAY}[-/, ]+({_TIME}\S* (\w+ )?)?(\d\d|\d{{4}})",
    rf"(\d\d|\d{{4}}){_GAP}{_MONTH_NAME}({_GAP}{_DAY})?",
    rf"{_YEAR}[-/ ]?(q[1-4]|w[0-5]\d(-?[1-7])?)|q[1-4][-/ ]{_YEAR}",
    rf"{_YEAR}[01]\d[0-3]\d[t _-]({_TIME}|\d{{4}}).*",
    r"\d{4}[年년] ?\d\d?[月월]( ?\d\d?[日일])?",
)
_WEEKDAY = r"([^\d\s]{2,13}, *|(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.? +)"
_TIME_OR_ZONE = rf"(([-,:_t ]+| at )({_TIME}|\d\d? ?[ap]m).*|t\d\d|z| utc|[-+]\d\d:\d\d)"

# This pattern must suit both `re` and pyarrow.
DATE_LIKE = rf"(?i)^{_WEEKDAY}?({'|'.join(_DATES)}){_TIME_OR_ZONE}?$"
