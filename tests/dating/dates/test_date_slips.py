"""Dates that could be misread: in names, under other headings, mistyped or missing."""

import re
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbeb import InputError
from jaxbeb.dating.dates.reading import DateOptions, dates_from_names, dates_from_table
from tests.helpers import mangled, source

NOVEMBER_2 = 2012 + 306 / 366
MID_NOVEMBER = 2012 + 320 / 366
RECENT = [2011, 2012, 2013, 2014, 2016]


def in_names(*names, **options):
    return dates_from_names(source("", "rows.fasta"), names, True, DateOptions(**options))


def in_table(text, names="ABC", column=None, **options):
    return dates_from_table(source(text, "dates.csv"), tuple(names), DateOptions(**options), column)


def listed_dates(dates, heading="date", **options):
    names = [f"s{number}" for number in range(len(dates))]
    rows = "".join(f"{name},{text}\n" for name, text in zip(names, dates, strict=True))
    return in_table(f"name,{heading}\n{rows}", names, **options)


def wide(headings):
    """The first heading has the years 2001 to 2003, and any others have days in 2020."""
    others = ",2020-01-15" * headings.count(",")
    return f"name,place,{headings}\nA,x,2001{others}\nB,y,2002{others}\nC,z,2003{others}\n"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Velorus/1834/2012|2012-11-02", NOVEMBER_2),
        ("Velorus_1834_2012-11-02", NOVEMBER_2),
        ("EBOV|1834|KM034549|2012-11-02", NOVEMBER_2),
        ("hCoV-19/Peru/2011-12/2012|EPI_ISL_2019|2012-11-02", NOVEMBER_2),
        ("hCoV-19/Peru/1/2012|201912|2012-11-02", NOVEMBER_2),
        ("A/Texas/04/2011|CY1|11/02/2012|USA|11_12|H3N2/1-1409", NOVEMBER_2),
        ("Texas/12/2012-11-02", NOVEMBER_2),
        ("s.2012.11.02", NOVEMBER_2),
        ("s 2012 11 02", NOVEMBER_2),
        ("s_Nov_2_2012", NOVEMBER_2),
        ("s November 2nd, 2012", NOVEMBER_2),
        ("s_2012Nov02", NOVEMBER_2),
        ("s_2/Nov/2012", NOVEMBER_2),
        ("s_2012\N{EN DASH}11\N{EN DASH}02", NOVEMBER_2),
        ("A/Texas/1/2012|d2012-11-02", NOVEMBER_2),
        *((f"s{text}", MID_NOVEMBER) for text in ("/11-2012", "|11/2012", "|2012/11", "_2012-11-XX")),
        *((f"s{text}", MID_NOVEMBER) for text in ("_Nov_2012", "/Nov/2012", "_Nov2012", "_2012_November", "|Nov|2012")),
        ("s/1834/2012_2012-11", MID_NOVEMBER),
        ("s/1834|2012.25", 2012.25),
        ("s/1834/2012|2012", 2012),
        ("A/Texas/04/2012", 2012),
        ("A/swine/Iowa/1834/2012(H1N1)", 2012),
        ("B.US.2012.11.AY331295", 2012),
        ("seq04_2012", 2012),
        ("s_402124_2012", 2012),
    ],
)
def test_a_name_gives_its_whole_date(name, expected):
    assert in_names(name, order="mdy").dates == pytest.approx([expected], abs=1e-9)


@pytest.mark.parametrize(
    "ending",
    [
        *("_2016-06-2016", "_2016-06-145", "_2016-061-14", "_2016-0614", "_2016-O6-14", "_2016--06-14", "_2016-06-1x"),
        *("_2016-06/14", "_2016_06_145", "_2016-13-01", "_2016-17", "_114-06-2016", "_14-Okt-2016", "/13-2016"),
        *("/2016|20016-06-14", "/2016|216-06-14", "/2016|14/06/16", "/2016|Jun-16", "/2016|201606", "/2016|20161406"),
        *("_06--2016", "_Jun-14-16_2016", "_2016-W23", "_2016-Q2"),
        *("_06_2016", "/6/2016", "-06-2016", "|06|2016", "_2016_06", "_2016/6", ".2016.06", ".2016.45", "_MAR_2016"),
        *(
            "_06.2016",
            "|06_2016|A/Texas/1/2016",
            "|2016-06-14|2016-09-01",
            "_2016-06-14|2016-09-01",
            "_2016-06-14|20160901",
        ),
    ],
)
def test_a_broken_date_or_a_possible_month_never_becomes_new_years_day(ending):
    with pytest.raises(InputError, match=r"rows.fasta.*'Brindus"):
        in_names("other_2015-01-27", f"Brindus{ending}", drop_undated=True)


def test_other_names_show_whether_a_number_is_a_month():
    assert in_names("s_4_2011", "s_27_2012", "s_305_2013").dates.tolist() == [2011, 2012, 2013]
    assert in_names("s_MAR_2011", "s_NOV_2012").dates == pytest.approx([2011 + 74.5 / 365, MID_NOVEMBER])
    with pytest.raises(InputError, match="'s_04_2011' could have the date 2011 or 04_2011, if 04 is a month"):
        in_names("s_04_2011", "s_07_2012", "s_21_2013", "s_11_2014")


@given(st.sampled_from(["A/Texas/04/2013|2013-04-24", "B.US.1998.1058", "s_12-Mar-2004_7"]).flatmap(mangled))
def test_any_name_gives_a_date_or_a_message(name):
    try:
        assert np.isfinite(in_names(name).dates).all()
    except InputError as error:
        assert error.hint


@pytest.mark.parametrize(
    "headings",
    [
        *("year,run_date", "year,date_submitted", "Sampling Year,swab_date", "date,onset_date,date_uploaded"),
        *("collection_date,sample_received_date", "Collection date,date", "collectiondate,Release_Date"),
        *("Isolate Collection date,Update Date", "covv_collection_date,covv_subm_date", "numdate,vaccination_date"),
        *("Date of sampling (YYYY-MM-DD),sample_extraction_date", "year,Length (bp)", "collected,date"),
    ],
)
def test_only_a_heading_of_sampling_is_taken(headings):
    assert in_table(wide(headings)).dates.tolist() == [2001, 2002, 2003]


@pytest.mark.parametrize(
    "headings",
    [
        *("run_date", "freezer_date", "sample_shipping_date", "onset_date,year_of_birth", "year,swab_date"),
        *("collection_year,date", "year,date", "year,height", "collection_date,isolation_date"),
    ],
)
def test_a_doubtful_heading_is_refused_until_the_column_is_named(headings):
    with pytest.raises(InputError, match="line 1") as refusal:
        in_table(wide(headings))
    assert all(repr(heading) in refusal.value.message for heading in headings.split(","))
    assert "--date-column" in refusal.value.hint
    for column in ("3", headings.split(",")[0].upper()):
        assert in_table(wide(headings), column=column).dates.tolist() == [2001, 2002, 2003]


def test_a_year_that_agrees_with_the_date_is_no_rival():
    assert in_table("name,year,date\nA,2001,2001.5\nB,2002,2002.5\n", "AB").dates.tolist() == [2001.5, 2002.5]


def test_the_only_column_may_be_of_another_event_if_it_is_named():
    with pytest.raises(InputError, match="'submission_date' does not seem"):
        listed_dates(RECENT, "submission_date")
    assert listed_dates(RECENT, "submission_date", column="2").dates.tolist() == RECENT


def test_a_column_is_found_by_number_in_a_table_with_no_headings():
    assert in_table("other,7,1990\nA,5,2001\nB,6,2002\n", "AB", "3").dates.tolist() == [2001, 2002]


@pytest.mark.parametrize(
    ("column", "message"),
    [("0", "no column 0"), ("4", "no column 4"), ("1", "has the names"), ("when", "no columns headed 'when'.*'place'")],
)
def test_a_wrong_date_column_is_refused(column, message):
    with pytest.raises(InputError, match=message):
        in_table(wide("date"), column=column)


@pytest.mark.parametrize("slip", [1015, 2105, 201, 20015, 1916, 15, -2015, "1015-03-12", "2105-03", "0215-03-12"])
def test_a_mistyped_year_is_refused_unless_it_is_meant(slip):
    with pytest.raises(InputError, match=f"line 7: the date of 's5', '{slip}'.*--allow-outlying-dates"):
        listed_dates([*RECENT, slip])
    allowed = listed_dates([*RECENT, slip], allow_outlying=True)
    assert allowed.dates[-1] // 1 == int(str(slip)[:5].rstrip("-")) and "'s5'" in allowed.notices[0]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ([1015, 2105, 1913, *RECENT], "'s1', '2105', is in the future; check 's0', 's2' too"),
        ([1895, *range(1980, 2011)], "'s0', '1895', is far from the others, which are from 1980 to 2010"),
        (["2002-05-01", "2020-03-01", "2020-06-01", "2020-09-01", "2021-02-01"], "'s0', '2002-05-01', is far"),
        ([*range(1960, 2021), date.today().year + 2], "'s61'.* is in the future"),
        ([2011.04, 2012.12, 2013.1, 2013.07], "a year and month"),
        (["04.2011", "12.2012", "07.2013"], "a month and year"),
    ],
)
def test_slips_that_the_other_dates_show(dates, message):
    with pytest.raises(InputError, match=message):
        listed_dates(dates)


@pytest.mark.parametrize("slip", ["1916", "2105", "1015-03-12", "2105-03-12"])
def test_a_mistyped_year_in_a_name_is_refused(slip):
    with pytest.raises(InputError, match=f"the date of 'odd_{slip}'"):
        in_names(*(f"s_{year}" for year in RECENT), f"odd_{slip}")


@pytest.mark.parametrize(
    ("heading", "dates"),
    [
        ("date", [1956, *range(1980, 2011)]),
        ("date", [1934, *range(2000, 2017)]),
        ("date", [1918, 1933, 1934, *range(1977, 2021)]),
        ("date", [1976, 1976, 1977, 1995, 2014, 2014, 2014, 2015]),
        ("date", [1950] * 5 + [2015] * 5),
        ("date", [2019, 2020, date.today().year]),
        ("date", [0, 3, 10, 400, 1900, 2500, 9000]),
        ("date", [56, 97, 98, 99, 100, 101]),
        ("date", list(range(2000, 2200, 10))),
        ("days", [0, 1900, 1950, 2000, 2090]),
        ("age", [0, 0, 0, 0, 0, 40000]),
    ],
)
def test_historic_isolates_and_other_scales_are_not_refused(heading, dates):
    assert abs(listed_dates(dates, heading).dates).tolist() == dates


def test_a_code_for_a_missing_date_is_never_an_ancient_one():
    with pytest.raises(InputError, match="'-999', is not a year"):
        listed_dates([*RECENT, -999], allow_outlying=True)


@pytest.mark.parametrize("row", ["", ",B\n", "NA,B\n", "#N/A,B\n", "not collected,B\n", "XXXX-XX-XX,B\n"])
def test_undated_sequences_are_left_out_on_request(row):
    text = f"date,name\n2001,A\n{row}2003,C\n"
    with pytest.raises(InputError, match=r"'B'.*--drop-undated"):
        in_table(text)
    found = in_table(text, drop_undated=True)
    assert (found.names, found.dates.tolist()) == (("A", "C"), [2001, 2003])
    assert found.notices == ["Left out 1 of the 3 sequences, with no date: 'B'."]


def test_dropping_keeps_two_sequences_and_hides_no_broken_date():
    assert in_names("none", "b_2001", "c_2003", drop_undated=True).names == ("b_2001", "c_2003")
    with pytest.raises(InputError, match="a date for 1 of the 3"):
        in_table("A,2001\nB,NA\n", drop_undated=True)
    with pytest.raises(InputError, match="not on the calendar"):
        in_table("A,2001\nB,2002-02-30\nC,2003\n", drop_undated=True)


def test_names_match_across_case_only_when_that_is_unique():
    found = in_table("date,name\n2001,HUMAN\n2002,Mouse\n2003,mouse\n", ["human x", "Mouse", "MOUSE"])
    assert found.dates.tolist() == [2001, 2002, 2003] and "'human x', 'MOUSE'" in found.notices[0]
    for text, names in (("Ab,2001\nAB,2002\nC,2003\n", ["ab", "C"]), ("AB,2001\nC,2003\n", ["ab", "Ab", "C"])):
        with pytest.raises(InputError, match=r"'ab' matches .* not unique"):
            in_table(text, names, drop_undated=True)
    with pytest.raises(InputError, match="no date for 'a'"):
        in_table("A,2001\nC,2003\n", "AaC")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("s_2Nov_2012", NOVEMBER_2),
        *((f"s{mark}2012", MID_NOVEMBER) for mark in (" Nov. ", "_Nov._", "_Nov, ")),
        *((f"{start}2012", 2012) for start in ("KX123451.1_", "KX123451.1|", "s_DENV-2_", "s|HIV-1|", "s_B.1.1.7_")),
    ],
)
def test_what_stands_before_the_year_is_a_month_only_if_it_can_be(name, expected):
    assert in_names(name).dates[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["2011_1103", "1103_2011", "3.XI.2011", "Okt_2011", "2011_Q2", "2011:11:03", "2011__11"]
)
def test_a_month_that_cannot_be_read_is_not_dropped(text):
    with pytest.raises(InputError, match=f"the name 's_{text}'"):
        in_names(f"s_{text}")


@pytest.mark.parametrize("name", ["s_11_2012", "s_2012_11", "s_11/2012", "virus-11_2012"])
def test_the_refusal_of_a_possible_month_gives_a_pattern_for_each_reading(name):
    with pytest.raises(InputError) as refusal:
        in_names(name)
    patterns = re.findall("'(.*?)'", refusal.value.hint)
    found = [dates_from_names(source(""), [name], pattern, DateOptions()).dates[0] for pattern in patterns]
    assert found == pytest.approx([MID_NOVEMBER, 2012])
