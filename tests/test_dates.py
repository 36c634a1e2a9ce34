"""Sampling dates and priors, as people write them."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbeb import InputError
from jaxbeb.config.evidence import EvidenceSettings
from jaxbeb.io.calendar import read_date
from jaxbeb.io.dates import dates_from_names, dates_from_table
from tests.helpers import mangled, source

NAMES = "A one", "B", "C_3"
MARCH_12 = 2004 + 71 / 366


def table(text, order="auto"):
    return dates_from_table(source(text, "dates.tsv"), NAMES, order)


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
        "# my samples\nA 2001\n\nB   2002.5\nC_3 2003",
        "My samples\n\nname,date,place\nA,2001,x\nB,2002.5,y\nC_3,2003,z\n",
    ],
)
def test_tables_of_dates(text):
    assert table(text).dates.tolist() == [2001, 2002.5, 2003]


def test_ages_run_backwards():
    assert table("name,age\nA,0\nB,5000\nC_3,12000\n").dates.tolist() == [0, -5000, -12000]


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


def test_dates_in_names():
    names = "A/Texas/77/2004|2004-03-12", "EBOV|KM034549|2004.25", "x_12-Mar-2004_y", "s1_2004_03_12", "HXB2.1983"
    assert dates_from_names(source(""), names[:4], True, "auto").dates == pytest.approx(
        [MARCH_12, 2004.25, MARCH_12, MARCH_12]
    )
    assert dates_from_names(source(""), names[4:], r"\.(\d+)$", "auto").dates == [1983]
    for name, message in (("A/Texas/1999/2004", "could have the date 1999 or 2004"), ("D4Thai63", "has no date")):
        with pytest.raises(InputError, match=f"'{name}' {message}"):
            dates_from_names(source(""), [name], True, "auto")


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
