"""Sampling dates and priors, as people write them."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbeb import InputError
from jaxbeb.dating.dates.calendar import read_date
from jaxbeb.dating.dates.reading import DateOptions, dates_from_names, dates_from_table
from jaxbeb.dating.settings import EvidenceSettings
from tests.helpers import mangled, source

NAMES = "A one", "B", "C_3"
MARCH_12 = 2004 + 71 / 366


def table(text, order="auto"):
    return dates_from_table(source(text, "dates.tsv"), NAMES, DateOptions(order))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, MARCH_12) for text in ("2004-03-12", "2004/3/12", "2004.03.12", "20040312", "2004-03-12T09:30:00Z")),
        *((text, MARCH_12) for text in ("12-Mar-2004", "March 12th, 2004", "12 march 2004", "12/03/2004", "12.3.2004")),
        *((text, 2004 + 75.5 / 366) for text in ("2004-03", "2004-03-XX", "2004-03-00", "Mar-2004", "03/2004")),
        ("2004-XX-XX", 2004.5),
        ("2004", 2004.0),
        ("2004.25", 2004.25),
        ("2004,25", 2004.25),
        ("-12000", -12000),
    ],
)
def test_spellings_of_a_date(text, expected):
    assert read_date(text, "dmy").value == pytest.approx(expected, abs=1e-9)


@given(st.dates(date(1600, 1, 1), date(2100, 1, 1)))
def test_each_day_is_a_day_later(day):
    gap = read_date((day + timedelta(1)).isoformat(), None).value - read_date(day.strftime("%d %b %Y"), None).value
    assert 1 / 366 - 1e-9 < gap < 1 / 365 + 1e-9


@pytest.mark.parametrize(
    "text",
    [
        "A one\t2001\nB\t2002.5\nC_3\t2003\n",
        "taxon,date\nC 3,2003\nB,2002.5\nA_one,2001\nother,1066\nB,2002.5\n",
        "Date;Sample\n2001;A\n2002,5;B\n2003;C_3\n",
        'id\tin\tyear\tcollection_date\tnote\nA\tPeru\t0\t2001-01-01\nB\t\t0\t2002.5\t"x, y"\nC_3\tChad\t0\t2003\n',
        "strain,age,submission_date,isolation_date\nA,34,2020,2001\nB,71,2020,2002.5\nC_3,8,2020,2003\n",
        "# my samples\nA 2001\n\nB   2002.5\nC_3 2003",
        "My samples\n\nname,date,place\nA,2001,x\nB,2002.5,y\nC_3,2003,z\n",
    ],
)
def test_tables_of_dates(text):
    assert table(text).dates.tolist() == [2001, 2002.5, 2003]


@pytest.mark.parametrize("heading", ["age", "cal BP", "date_BP", "years ago", "Date (years before present)", "calBP"])
def test_ages_run_backwards(heading):
    assert table(f"name,{heading}\nA,0\nB,5000\nC_3,12000\n").dates.tolist() == [0, -5000, -12000]


def test_one_date_shows_the_order_of_the_others():
    assert table("A,03/12/2004\nB,01/13/2001\nC_3,1/1/2000\n").dates[0] == pytest.approx(MARCH_12)
    assert table("A,12/03/2004\nB,2001\nC_3,2000\n", "dmy").dates[0] == pytest.approx(MARCH_12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,2001\nC_3,2003\n", "has no date for 'B'"),
        ("A,2001\nB,NA\nC_3,2003\n", "line 2: 'B' has no date"),
        ("A,2001\nB,\nC_3,2003\n", "line 2: 'B' has no date"),
        ("A,2001\nB,03/04/2002\nC_3,2003\n", "line 2: the date of 'B', '03/04/2002', could have the day or the month"),
        ("A,13/01/2001\nB,01/13/2002\nC_3,2003\n", "has the day first"),
        ("A,2001\nB,Mar-02\nC_3,2003\n", "no year of four digits"),
        ("A,2001\nB,2002-02-30\nC_3,2003\n", "not on the calendar"),
        ("A,2001\nB,2002\nC_3,2003\nB,2004\n", "line 4: 'B' has the date '2004', but '2002' on line 2"),
        ("A,2001\nB,37438\nC_3,2003\n", "'B', '37438', is not a year"),
        ("A,43891\nB,43950\nC_3,2020\n", "'43891', is not a year"),
        ("A,36964\nB,37565\nC_3,37823\n", "serial number"),
        ("A,2001\nB,98\nC_3,2003\n", "'B', '98', is not a year"),
        ("A,98\nB,99\nC_3,02\n", "no year of four digits"),
        ("A,2001-01-01\nB,-1\nC_3,1348\n", "'B', '-1', is not a year"),
        ("A,200403\nB,200412\nC_3,200501\n", "a year and month"),
        ("name,sex,age\nA,f,34\nB,m,71\nC_3,f,8\n", "headed date"),
        ("A,2001\nB,0\nC_3,2003\n", "'B', '0', is not a year"),
        ("A,2001\nB,2002,5\nC_3,2003\n", "line 2: should have two columns"),
        ("name,date\nA,2001\nB,2002,5\nC_3,2003\n", "line 3: has more cells"),
        ("name,year,month\nA,2001,1\nB,2002,5\nC_3,2003,3\n", "separate columns"),
    ],
)
def test_doubtful_dates_are_refused_by_name(text, message):
    with pytest.raises(InputError, match="dates.tsv.*" + message):
        table(text)


@given(mangled("name,date\nA,2001-03-12\nB,2002.5\nC_3,4/13/2003\n"))
def test_any_table_gives_dates_or_a_message(text):
    try:
        assert np.isfinite(table(text).dates).all()
    except InputError as error:
        assert "dates.tsv" in error.message


def test_numbered_names_are_not_taken_for_row_numbers():
    found = dates_from_table(source("row,name,date\n1,3,2004\n2,1,2005\n3,2,2006\n"), ("1", "2", "3"), DateOptions())
    assert found.dates.tolist() == [2005, 2006, 2004]


@pytest.mark.parametrize(
    "text", ["12/03/2004", "12_03_2004", "12-MAR-2004", "12_March_2004", "2004-Mar-12", "2004-03-12T10:00"]
)
def test_no_day_is_lost_from_a_name(text):
    assert dates_from_names(
        source(""), [f"s|{text}", "B.US.1998.1058"], True, DateOptions("dmy")
    ).dates == pytest.approx([MARCH_12, 1998])


def test_default_priors_take_their_unit_from_a_given_rate():
    settings = EvidenceSettings.checked({"use_dates": False, "priors": {"clock_rate": 1e-7}})
    priors = settings.priors_of(settings.named_models()["strict_exponential_no_dates"], 0.0)
    assert (priors["pop_size"].typical, priors["growth_rate"].typical) == pytest.approx((3e5, 2e-5), rel=0.01)


def test_dates_in_names():
    names = "A/Texas/77/2004|2004-03-12", "EBOV|KM034549|2004.25", "x_12-Mar-2004_y", "s1_2004_03_12", "HXB2.1983"
    assert dates_from_names(source(""), names[:4], True, DateOptions()).dates == pytest.approx(
        [MARCH_12, 2004.25, MARCH_12, MARCH_12]
    )
    assert dates_from_names(source(""), names[4:], r"\.(\d+)$", DateOptions()).dates == [1983]
    for name, message in (
        ("Texas/1999/2004", "could have the date 1999 or 2004"),
        ("D4Thai63", "has no date"),
        ("s_2004_03", "could have the date 2004 or 2004_03"),
    ):
        with pytest.raises(InputError, match=f"'{name}' {message}"):
            dates_from_names(source(""), [name], True, DateOptions())


@pytest.mark.parametrize(
    ("name", "prior", "message"),
    [
        ("pop_size", "1/x", "improper"),
        ("pop_size", {"oneOnX": None}, "improper"),
        ("clock_rate", {"uniform": {"lower": 0, "upper": ".inf"}}, "improper"),
        ("clock_rate", "loguniform(0, 1)", "improper"),
        ("clock_rate", "uniform(0, 1e100)", "so vague"),
        ("kappa", "gamma(0.001, 1000)", "so vague"),
        ("growth_rate", "laplace(0, 0.05)", "not normalised"),
        ("growth_rate", "uniform(-1, 1)", "not normalised"),
        ("growth_rate", "normal(0, 1)", "not normalised"),
        ("growth_rate", -0.1, "not normalised"),
        ("p_invariant", "exponential(0.2)", "between 0 and 1"),
        ("alpha", {"exponential": {"rate": 2}}, "exponential takes mean"),
        ("popsize", 1, "did you mean pop_size"),
    ],
)
def test_priors_that_would_spoil_the_evidence_are_refused(name, prior, message):
    with pytest.raises(InputError, match=message):
        EvidenceSettings.checked({"priors": {name: prior}})
