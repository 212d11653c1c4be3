import numpy as np
import pandas as pd
import pytest

from skfrna.cohort.follow_up import check_survival, check_time_units, survival_outcome
from skfrna.cohort.outcomes import events, per_sample, read_events
from skfrna.exceptions import InputError, Option


@pytest.mark.parametrize(
    ("event", "none"),
    [
        (1, 0),
        (1.0, 0.0),
        ("1", "0"),
        (True, False),
        ("TRUE", "FALSE"),
        ("1:DECEASED", "0:LIVING"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
        ("Dead", "Living"),
        ("relapse", "stable"),
        ("Relapse", "relapse-free"),
        ("YES", "no"),
        ("+", "-"),
    ],
)
def test_the_event_is_taken_unasked_from_known_labels(event, none):
    found = read_events(pd.Series([none, event, None, none]))
    assert found.happened.tolist() == [False, True, pd.NA, False]
    assert found.roles.to_numpy().tolist() == [["event", 1], ["no event", 2], ["unknown", 1]]


@pytest.mark.parametrize(
    "labels",
    [
        ["Distant metastasis", "M0"],
        ["biochemical recurrence", "cured"],
        ["Disease progression", "Response"],
        ["dead", "relapse"],
        ["alive", "censored"],
        ["Alive", "Dead", "Relapse"],
        ["Yes", "-"],
        [1, 2],
        [-1, 1],
        [0, 1, 2],
    ],
)
def test_other_labels_need_the_event_named(labels):
    with pytest.raises(InputError) as refusal:
        read_events(pd.Series(labels))
    assert Option("event") in refusal.value.parts
    assert read_events(pd.Series(labels), event=labels[0]).happened.tolist() == [True] + [False] * (len(labels) - 1)


def test_unknown_and_lost():
    labels = pd.Series(["Dead", "Alive", "[Not Available]", "Lost to follow-up", "refused", "-"])
    untimed, timed = (read_events(labels, unknown="Refused", timed=timed).happened for timed in (False, True))
    assert untimed.tolist() == [True, False, pd.NA, pd.NA, pd.NA, pd.NA]
    assert timed.tolist() == [True, False, pd.NA, False, pd.NA, pd.NA]
    with pytest.raises(InputError, match="names 'died'"):
        read_events(labels, event="died")


def test_a_validation_cohort_is_read_by_the_discovery_roles():
    roles = read_events(pd.Series(["local", "distant", "M0"]), event=["local", "distant"]).roles
    assert read_events(pd.Series(["m0", "Distant", "unknown"]), like=roles).happened.tolist() == [False, True, pd.NA]
    with pytest.raises(InputError, match="'regional', which the discovery cohort does not"):
        read_events(pd.Series(["M0", "regional"]), like=roles)


def test_events_never_follow_sort_order():
    assert events(["relapse", "stable"], [1, 2]).tolist() == [True, False]
    assert events(["a", "b"], [1, 2], event="a").tolist() == [True, False]
    with pytest.raises(InputError, match="event="):
        events(["a", "b"], [1, 2])


def test_times_for_one_outcome_alone_are_refused():
    dead = pd.Series(np.arange(60) < 20)
    to_death = pd.Series(np.where(dead, "400", "'--"), name="days_to_death")
    for times in (to_death, to_death.mask(to_death.index > 55, "9")):
        with pytest.raises(InputError, match="days_to_death") as refusal:
            survival_outcome(dead, times)
        assert Option("follow_up") in refusal.value.parts
    y = survival_outcome(dead, to_death, follow_up=[100] * 59 + [None])
    assert y.dropna().time.tolist() == [400] * 20 + [100] * 39


def test_both_forms_of_a_survival_outcome_agree():
    table = pd.DataFrame({"time": [2.0, 3.0], "event": [1, 0]})
    records = np.array([(2.0, True), (3.0, False)], [("days", float), ("dead", bool)])
    for y in (table, records):
        assert [field.tolist() for field in check_survival(y)] == [[True, False], [2, 3], [False, False]]


@pytest.mark.parametrize(
    ("event", "time", "cause"),
    [
        ([1, 1, 0], [1, -2, 3], "zero or more; 'time' holds '-2'"),
        ([1, 1, 0], [1, np.inf, 3], "zero or more"),
        ([1, 1, 0], [1, np.nan, 3], "missing for samples '1'"),
        ([0, 0, 0], [1, 2, 3], "no events"),
        ([0, 1, 0], [1, 2, 3], "one event"),
        ([1, 2, 2], [1, 2, 3], "event="),
    ],
)
def test_bad_survival_outcomes(event, time, cause):
    with pytest.raises(InputError, match=cause):
        check_survival(pd.DataFrame({"event": event, "time": time}), min_events=2)


@pytest.mark.parametrize(
    ("heading", "event", "none"),
    [
        ("status", "0:Dead", "1:Alive"),
        ("status", "0: died of cancer", "1: alive with disease"),
        ("censored", 0, 1),
        ("OS.censor", 0, 1),
        ("isAlive", False, True),
        ("Alive at 5 years?", "no", "yes"),
        ("relapse-free", "-", "+"),
        ("no_event", 0, 1),
        ("survival", "no", "yes"),
        ("overall_survival", 0, 1),
        ("5-year survival", 0, 1),
        ("isalive", 0, 1),
        ("OS_CNSR", 0, 1),
        ("Relapse (0=yes, 1=no)", 0, 1),
        ("Alive (1=yes, 0=no)", 0, 1),
        ("status", "0:exitus", "1:surviving"),
        ("cancer_free", "no", "yes"),
        ("not dead", False, True),
        ("status (0=dead, 1=alive)", 0, 1),
    ],
)
def test_a_conflict_of_code_word_and_heading_is_asked_about(heading, event, none):
    status = pd.Series([event, none], name=heading)
    for read in (
        lambda **named: survival_outcome(status, [1, 2], **named).event,
        lambda **named: events(status, status, **named),
    ):
        with pytest.raises(InputError, match="event="):
            read()
        assert read(event=event).tolist() == [True, False]


@pytest.mark.parametrize(
    ("heading", "event", "none"),
    [
        ("alive", "Dead", "Alive"),
        ("Disease Free Status", "1:Recurred/Progressed", "0:DiseaseFree"),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("relapse_free_survival_event", 1, 0),
        ("OS", 1, 0),
        ("Relapse (1=yes, 0=no)", 1, 0),
        ("death (yes/no)", "yes", "no"),
        ("death (no/yes)", "yes", "no"),
        ("survival (0=alive, 1=dead)", 1, 0),
        ("Overall Survival Status", 1, 0),
        ("survival_event", 1, 0),
        ("survival", "dead", "alive"),
    ],
)
def test_a_heading_does_not_unsettle_plain_labels(heading, event, none):
    assert survival_outcome(pd.Series([event, none], name=heading), [1, 2]).event.tolist() == [True, False]


def test_competing_events_are_asked_about_and_carried():
    status, times = pd.Series(["Cancer", "Living", "Other cause", "other cause", None]), [1, 2, 3, 4, 5]
    with pytest.raises(InputError, match=r"'Other cause'\. Say with competing="):
        survival_outcome(status, times, event="Cancer")
    assert list(survival_outcome(status, times, event="Cancer", competing=[])) == ["event", "time"]
    y = survival_outcome(status, times, [9] * 5, event="Cancer", competing="Other cause").dropna()
    assert y.to_numpy().tolist() == [[True, 1, False], [False, 9, False], [False, 3, True], [False, 4, True]]
    assert check_survival(y).take([0, 2]).competing.tolist() == [False, True]
    roles = read_events(status, event="Cancer", competing="Other cause", timed=True).roles
    assert survival_outcome(status[1:3], [1, 2], like=roles).competing.tolist() == [False, True]
    with pytest.raises(InputError, match="both the event and a competing one"):
        check_survival(y.assign(competing=True))
    with pytest.raises(InputError, match="competing= names 'other'"):
        survival_outcome(status, times, event="Cancer", competing="Other")


def test_times_in_another_unit_are_asked_about():
    years = pd.Series([1, 2.5, 4, None])
    assert check_time_units(years, 2.5 * years) is None
    for other in (12 * years, years / 12):
        with pytest.raises(InputError, match="validation_time_factor="):
            check_time_units(years, other)


@pytest.mark.parametrize("form", [pd.Series, pd.DataFrame])
@pytest.mark.parametrize(
    ("ids", "listed"),
    [("abc", "bac"), ("abc", "bax"), ("abc", "bcd"), ([7, 8, 9], [8.0, 7.0, 9.0]), ([7, 8, 9], "879")],
)
def test_an_outcome_with_a_sample_in_another_row_is_refused(form, ids, listed):
    with pytest.raises(InputError, match="another order"):
        per_sample(form(pd.Series([0, 1, 1], list(listed))), pd.DataFrame(index=list(ids)), "y")


@pytest.mark.parametrize(("ids", "listed"), [("abc", "abx"), ("abc", "xyz"), ([3, 1, 4], [2, 0, 3])])
def test_other_ids_and_shuffled_row_numbers_pair_row_by_row(ids, listed):
    assert per_sample(pd.Series([0, 1, 1], list(listed)), pd.DataFrame(index=list(ids)), "y").tolist() == [0, 1, 1]


@pytest.mark.parametrize("heading", ["norelapse", "NOEVENT", "censure"])
def test_a_heading_in_one_word_may_say_the_opposite(heading):
    with pytest.raises(InputError, match="event="):
        read_events(pd.Series([0, 1], name=heading))
