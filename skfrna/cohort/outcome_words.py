"""The labels whose meaning in a clinical sheet is beyond doubt."""

import re

from skfrna.cohort.names import level_name


def _labels(text: str) -> frozenset[str]:
    return frozenset(label.strip() for label in text.split(","))


# These answer a question that the heading asks.
_YES, _NO = _labels("1, yes, y, +, positive, pos"), _labels("0, no, n, -, negative, neg")
_EVENT = _labels(
    """event, case, relapse, relapsed, recurrence, recurred, recurrent, progression, progressed, recurred/progressed,
    metastasis, metastatic, dead, death, died, deceased, expired, dod, dead of disease, died of disease, poor,
    poor prognosis, high risk, tumor, tumour"""
)
_NO_EVENT = _labels(
    """no event, event free, censored, censor, censoring, cens, control, no relapse, non relapse, not relapsed,
    relapse free, no recurrence, non recurrence, nonrecurrence, non recurrent, nonrecurrent, not recurred,
    recurrence free, no progression, progression free, stable, no metastasis, non metastatic, metastasis free,
    disease free, diseasefree, tumor free, tumour free, ned, no evidence of disease, remission, alive, living,
    survived, survivor, good, good prognosis, low risk, normal"""
)
# "Yes" to these may mean no event. Survival is as often coded 1 for the living, and CNSR is CDISC's name for censored.
_OPPOSITE = re.compile(r"alive|living|surviv|cens[ou]r|cnsr|free\b|cured|healthy|\b(no|non|not|without) (?!yes)")
_UNKNOWN = _labels(
    """unknown, unk, missing, ?, , na, n/a, n.a., nan, nd, n/d, n.d., pending, tbd, indeterminate, '--, discrepancy,
    not known, not reported, not available, not applicable, not evaluable, not evaluated, not assessed, not done"""
)
LOST = _labels("lost, ltf, ltfu, lost to follow up, lost to followup, lost to fu, lost follow up")
DASHES = _labels("-, --")
# cBioPortal writes the code before the word, as in "1:DECEASED".
CBIOPORTAL = re.compile(r"([01]):\s*(([a-z]+).*)")
# A heading may explain its codes, as "status (0=alive, 1=dead)" does.
_LEGEND = re.compile(r"(?<!\d)([01])\s*[=:]\s*([A-Za-z][A-Za-z _-]*)")


def label_key(label: object) -> str:
    """A label without its case, brackets and separators, so that one word spelt two ways is one label.

    >>> [label_key(label) for label in ("Relapse-Free ", "[Not Available]", True, 1.0, "1.0")]
    ['relapse free', 'not available', '1', '1', '1']
    """
    text = level_name(label).casefold().strip().removeprefix("[").removesuffix("]")
    text = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", text)
    text = re.sub(r"^(\d+)\.0*$", r"\1", text)
    return {"true": "1", "false": "0"}.get(text, text)


def meanings(key: str, heading: str = "") -> set[bool]:
    """Whether the event happened, by a label's code, its word and its heading: both answers if they conflict.

    >>> meanings("1:deceased"), meanings("0:dead"), meanings("yes", "Alive"), meanings("m0")
    ({True}, {False, True}, {False, True}, set())
    """
    legend, heading = dict(_LEGEND.findall(heading)), _LEGEND.sub("", heading)
    if coded := CBIOPORTAL.fullmatch(f"{key}:{label_key(legend[key])}" if key in legend else key):
        code, words, first_word = coded.groups()
        said = meanings(words, heading) or meanings(first_word, heading)
        return {code == "1"} | (said or ({False} if _says_no_event(words) else set()))
    if key in _YES | _NO:
        return {True, False} if _says_no_event(heading) else {key in _YES}
    return {key in _EVENT} if key in _EVENT | _NO_EVENT else set()


def means_unknown(key: str) -> bool:
    """Whether a label says that the value is not known."""
    return key in _UNKNOWN


def _says_no_event(text: str) -> bool:
    """Whether a heading or label may speak of no event, as ``is_alive`` does and ``disease_free_event`` does not."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)).casefold()
    words = re.sub(r".* free .*event$|survival (status|event)", "event", words)
    # A heading may run its words together, as "norelapse" does.
    return bool(_OPPOSITE.search(words) or re.search(rf"\b({'|'.join(_NO_EVENT).replace(' ', ' ?')})\b", words))
