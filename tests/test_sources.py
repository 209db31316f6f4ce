"""Files of the kinds that vendors and spreadsheets save, each made here from known prices."""

import datetime
import gzip
import io
import logging
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import random_prices

from data_pipeline.dates import future_dates
from data_pipeline.errors import UserError
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, TaskConfig
from data_pipeline.sources import as_table, limits, load_table
from data_pipeline.spreadsheet import write_csv
from data_pipeline.wording import shown
from srvp_jax.commands import data as data_command

PRICES = (20 * random_prices(40, 3)).round(2)
ROWS = PRICES.to_csv(header=False)
LONG = PRICES.reset_index().melt("date", var_name="ticker", value_name="close")


def bars(close):
    spread = np.random.default_rng(0).uniform(0.001, 0.02, (3, len(close)))
    high, low = close * (1 + spread[0]), close * (1 - spread[1])
    fields = {"Open": low + (high - low) * spread[2] * 50, "High": high, "Low": low, "Close": close}
    return pd.DataFrame(fields).round(2).assign(Volume=np.arange(len(close)) * 1000 + 5_000_000)


BARS = bars(PRICES["A"])
YFINANCE = pd.concat({name: bars(PRICES[name]) for name in PRICES}, axis=1, names=["Ticker", "Price"])


def assert_same(table, expected):
    assert list(table.columns) == list(expected.columns)
    assert list(table.index) == list(expected.index)
    np.testing.assert_array_equal(table.to_numpy(), expected.to_numpy())
    assert (table.index.name, table.index.tz, set(table.dtypes)) == ("date", None, {np.dtype(float)})


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "data_pipeline")

    def read(content, name="A.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_table(DataConfig(source=str(tmp_path / name), **settings))

    return read


def test_a_clean_file_is_read_exactly_and_quietly(read, caplog):
    prices = random_prices(50, 9).set_axis(["LOW", "ON", "ALL", "KEY", "NA", "OPEN", "=1+1", "NAV", "ID"], axis=1)
    assert_same(read(prices.to_csv()), prices)
    assert not caplog.text


SAME_PANEL = {
    "semicolons": PRICES.to_csv(sep=";", decimal=","),
    "tabs": PRICES.to_csv(sep="\t"),
    "windows": "\ufeff" + PRICES.to_csv(lineterminator="\r\n"),
    "newest first": PRICES[::-1].to_csv(),
    "title and footer": 'Prices\n2024-01-05\n\nSource,"a bank"\n' + PRICES.to_csv() + "\nTotal,1,2,3\n(c) 2024 Bank\n",
    "blank rows": PRICES.to_csv().replace("\n2010-01-11", "\n,,,\n\n2010-01-11"),
    "two exports joined": PRICES[:25].to_csv() + PRICES[20:].to_csv(),
    "a row of units": PRICES.to_csv().replace("\n", "\n,USD,USD,USD\n", 1),
    "tickers over units": PRICES.rename_axis(None).to_csv().replace("\n", "\n,USD,EUR,%\n", 1),
    "tickers over dated units": ",A,B,C\nDate,USD,EUR,GBp\n" + ROWS,
    "Datastream": "Start,2010-01-04\nName,A,B,C\nCode,@A(P),@B(P),@C(P)\nCURRENCY,U$,U$,E\n" + ROWS,
    "Bloomberg": ",A,B,C\n,Last Price,Last Price,Last Price\nDates,PX_LAST,PX_LAST,PX_LAST\n" + ROWS,
    "Bloomberg, with an unknown field": ",A,B,C\nDates,TOT_RETURN,TOT_RETURN,TOT_RETURN\n" + ROWS,
    "Bloomberg, with volumes": ",A,,B,,C,\nDates"
    + 3 * ",PX_LAST,PX_VOLUME"
    + "\n"
    + YFINANCE.loc[:, (slice(None), ["Close", "Volume"])].sort_index(axis=1).to_csv(header=False),
    "fields under any label": "Fund,A,B,C\nField,PX_LAST,PX_LAST,PX_LAST\n" + ROWS,
    "long, with descriptions": LONG.to_csv(index=False).replace("\n", "\n,text,number\n", 1),
    "sectors over tickers": ",Tech,Oil,Drugs\ndate,A,B,C\n" + ROWS,
    "yfinance with a remark": YFINANCE.to_csv() + "Source" + 20 * ", more",
    "fields beside a plain series": PRICES.set_axis(["A_Close", "B_Close", "C"], axis=1)
    .assign(A_Volume=7, B_Volume=8, B_PE=9)
    .to_csv(),
    "no adjusted close for one": LONG.assign(adj_close=LONG["close"].where(LONG["ticker"] != "B"))
    .assign(close=LONG["close"].where(LONG["ticker"] == "B", 1))
    .to_csv(na_rep="null"),
    "no adjusted close for one, by ticker": pd.concat(
        {"Adj Close": PRICES.assign(A=np.nan), "Close": PRICES.assign(B=1, C=1)}, axis=1
    ).to_csv(),
    "UTF-16": PRICES.to_csv(sep="\t").encode("utf-16"),
    "row numbers": PRICES.reset_index().to_csv(),
    "dates last": PRICES.assign(when=PRICES.index).to_csv(index=False),
    "a column of words": PRICES.assign(currency="USD").to_csv(),
    "dollars and thousands": PRICES.map("${:,.2f}".format).to_csv(),
    "spaces in thousands": PRICES.map(lambda x: f"{x:,.2f} €".replace(",", "\u00a0").replace(".", ",")).to_csv(sep=";"),
    "spreadsheet serials": PRICES.set_axis((PRICES.index - pd.Timestamp("1899-12-30")).days).to_csv(),
    "epoch seconds": PRICES.set_axis(PRICES.index.as_unit("s").astype(int)).to_csv(),
    "long": LONG.to_csv(index=False),
    "long, with more fields": LONG.assign(open=1.5, sector="x").to_csv(),
    "long, in another language": LONG.set_axis(["Tag", "Aktie", "Wert"], axis=1).to_csv(index=False),
    "yfinance": YFINANCE.swaplevel(axis=1).to_csv(),
    "yfinance, relabelled": YFINANCE.swaplevel(axis=1).to_csv().replace("Ticker", "Aktie"),
    "yfinance by ticker": YFINANCE.to_csv(),
    "field in each name": YFINANCE.set_axis([".".join(pair) for pair in YFINANCE], axis=1).to_csv(),
} | {
    spelling: PRICES.to_csv(date_format=spelling)
    for spelling in [
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d/%m/%y",
        "%Y%m%d",
        "%Y%m%d.0",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a %d %b %Y",
        "%Y-%m-%dT16:00:00Z",
    ]
}


@pytest.mark.parametrize("kind", SAME_PANEL)
def test_saved_forms_give_the_same_panel(read, kind):
    assert_same(read(SAME_PANEL[kind]), PRICES)


def test_excel_parquet_gzip_and_other_encodings(read, tmp_path):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        pd.DataFrame(["About these prices"]).to_excel(writer, sheet_name="notes")
        PRICES.to_excel(writer, sheet_name="prices", startrow=2, startcol=1)
    assert_same(read(book.getvalue(), "a.xlsx"), PRICES)
    assert_same(read(PRICES.to_parquet(), "a.parquet"), PRICES)
    assert_same(read(LONG.to_parquet(), "a.parquet"), PRICES)
    assert_same(read(gzip.compress(PRICES.to_csv().encode()), "a.csv.gz"), PRICES)
    assert_same(read(gzip.compress(BARS.to_csv().encode()), "A.CSV.GZ"), PRICES[["A"]])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("prices.csv", BARS.to_csv())
    assert_same(read(packed.getvalue(), "A.zip"), PRICES[["A"]])
    assert_same(read(PRICES.to_csv().encode("utf-16"), encoding="utf-16"), PRICES)


@pytest.mark.parametrize(
    "frame",
    [
        PRICES,
        PRICES.tz_localize("Asia/Tokyo"),
        PRICES.to_period("D"),
        PRICES.reset_index(),
        LONG.set_axis(["ds", "unique_id", "y"], axis=1).assign(price=3.0),
        LONG.set_index(["ticker", "date"]),
        YFINANCE,
    ],
)
def test_dataframes(frame):
    assert_same(as_table(frame), PRICES)


def test_long_tables_keep_names_that_look_like_gaps_or_numbers(read):
    table = read(LONG.replace({"A": "NA", "B": "0700", "C": "7203"}).to_csv(index=False))
    assert list(table) == ["NA", "0700", "7203"]


def test_letter_case_tells_series_apart_only_if_they_share_a_date(read):
    assert_same(read(LONG.assign(ticker=["a", *LONG["ticker"][1:]]).to_csv()), PRICES)
    assert list(read(LONG.replace({"B": "a"}).to_csv())) == ["A", "a", "C"]


def test_a_folder_names_series_after_its_files(tmp_path, caplog):
    caplog.set_level(logging.INFO, "data_pipeline")
    for name in PRICES:
        bars(PRICES[name]).to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "README.md").write_text("notes")
    assert_same(load_table(DataConfig(str(tmp_path))), PRICES)
    assert caplog.text.count("Read the column 'Close'") == 1
    assert_same(load_table(DataConfig(str(tmp_path), tickers=("c", "A"))), PRICES[["C", "A"]])


def test_the_price_is_the_adjusted_close_unless_another_is_named(read):
    text = BARS.assign(**{"Adj Close": PRICES["B"]}).to_csv()
    assert read(text)["A"].tolist() == PRICES["B"].tolist()
    assert read(text, column="close")["A"].tolist() == PRICES["A"].tolist()


FOREIGN = BARS.set_axis(["Avaus", "Ylin", "Alin", "Päätös", "Vaihto"], axis=1)


@pytest.mark.parametrize(
    ("content", "message", "settings", "first_row"),
    [
        (FOREIGN.to_csv(), "--data.column", {"column": "Päätös"}, [PRICES.iat[0, 0]]),
        (PRICES[["A"]].assign(ID=20 * [1, 2]).to_csv(), "--data.wide", {"wide": True}, [PRICES.iat[0, 0], 1]),
        (BARS.to_csv(header=False), "no header.*--data.column", {"column": "column 5"}, [PRICES.iat[0, 0]]),
        ("date,Close,SPY\n2020-01-02,1,2\n2020-01-03,3,4", "--data.wide", {"wide": True}, [1, 2]),
        ("date,A\n01/02/2020,1\n02/02/2020,2", "--data.date_order dmy", {"date_order": "dmy"}, [1]),
        ("date,A\n20/01/13,1\n20/01/14,2", "--data.date_order ymd", {"date_order": "ymd"}, [1]),
        ('date,A\n2020-01-02,"1,234"\n2020-01-03,"1,250"', "--data.decimal", {"decimal": "comma"}, [1.234]),
        ("date;A\n2020-01-02;1.234\n2020-01-03;1.250", "--data.decimal", {"decimal": "comma"}, [1234]),
        ("date,Nestlé\n2020-01-02,1\n".encode("cp1252"), "--data.encoding", {"encoding": "cp1252"}, [1]),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_flag_that_settles_it(read, content, message, settings, first_row):
    with pytest.raises(UserError, match=message):
        read(content)
    assert read(content, **settings).iloc[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("date,A\n", "no rows"),
        ("A,B\nsoon,2\nlater,4\n", "no column of dates"),
        (PRICES.set_axis(2000 + np.arange(40) / 12).rename_axis("when").to_csv(), "when may be time"),
        ("date,A\n2020-01-02,1\n2020-01-02,2\n", "A has two different values on 2020-01-02"),
        ("date,A,A\n2020-01-02,1,2\n", "A has two different values"),
        ("date,ticker,close\n2020-01-02,A,1\n2020-01-02,B,5\n2020-01-02,A,2\n", "A has two different values"),
        ("date,A\n2020-01-02,1\n2020-01-03,1.5x\n2020-01-06,2\n", "A is '1.5x' on 2020-01-03"),
        (PRICES.assign(B=[1.5, 2.5] + 38 * ["gone"]).to_csv(), "B is 'gone' on 2010-01-06"),
        (PRICES.assign(A_Volume=5).to_csv(), "unclear which column is the price"),
        (random_prices(120, 1).to_csv() + "2011-01-03,1,234.5\n", "more cells than the header has names: 122"),
        ("date,A\n2401310930,1\n2401310931,2\n", "'2401310930' for a date"),
        ("date,A\n2020-01-02,1\n2020-01-03,inf\n", "infinite"),
        ("date,A\n2020-01-02,1\n2020-01-03,\uff12\n2020-01-06,3\n", "on 2020-01-03, which is not a number"),
        ("date,A\n2020-01-02,1\n2020-13-01,2\n2020-01-06,2\n", "2020-13-01"),
        ("date,A\n2020-01-02,1\n,2\n2020-01-06,2\n", "no date"),
        ("date,A\n13/01/2020,1\n01/14/2020,2\n", "does not fit"),
        ("date,A\n2020-01-02,1,234.5\n2020-01-03,999\n", "no name"),
        ("date,A,date,B\n2020-01-02,1,2020-01-03,2\n2020-01-03,1,2020-01-06,2\n", "different dates"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.csv.gz", "a.xls", "a.ods", "a.zip"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(UserError, match=name):
        read(PRICES.to_csv(), name)


@pytest.mark.parametrize("mark", ["", ".", "-", "null", "N/A", "#N/A", "NaN", "delisted"])
def test_marks_for_missing_values(read, mark):
    table = read(f"date,A,B\n2020-01-02,1,2\n2020-01-03,{mark},3\n2020-01-06,{mark},{mark}\n")
    np.testing.assert_array_equal(table, [[1, 2], [np.nan, 3]])


def test_a_short_row_is_named(read, caplog):
    read("date,A,B\n2020-01-02,1,2\n2020-01-03,3,\n2020-01-06,4\n")
    assert "too few cells, and the last ones were taken to be empty: 4." in caplog.text


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney"])
def test_daylight_saving_never_shifts_a_date(read, zone):
    daily = random_prices(250, 1)
    assert_same(read(daily.tz_localize(zone).to_csv()), daily)
    hours = pd.date_range("2020-03-01", "2020-11-30", freq="h", tz=zone)
    table = read(pd.DataFrame({"A": np.arange(len(hours))}, hours).to_csv())
    assert list(table.index) == list(hours.tz_localize(None).unique())


@pytest.mark.parametrize(
    ("rows", "dates"),
    [
        ("Month,A\n1949-01,1\n1949-02,2", ["1949-01-01", "1949-02-01"]),
        ("Month,A\nJan-49,1\nFeb-49,2", ["1949-01-01", "1949-02-01"]),
        ("Quarter,A\n2020Q1,1\n2020Q2,2", ["2020-01-01", "2020-04-01"]),
        ("Year,A\n1999,1\n2000,2", ["1999-01-01", "2000-01-01"]),
        ("Year,Month,A\n1999,12,1\n2000,1,2", ["1999-12-01", "2000-01-01"]),
        ("A,Month,Year\n1,Dec,1999\n2,Jan,2000", ["1999-12-01", "2000-01-01"]),
        ("year,month,day,hour,A\n1999,2,3,0,1\n1999,2,3,13,2", ["1999-02-03 00:00", "1999-02-03 13:00"]),
        ("Date,Time,A\n1/13/2020,11:00 AM,1\n1/13/2020,1:00 PM,2", ["2020-01-13 11:00", "2020-01-13 13:00"]),
    ],
)
def test_rows_that_are_not_days(read, rows, dates):
    assert list(read(rows).index) == list(pd.to_datetime(dates))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y%m%d%H",
        "%Y%m%d%H%M",
        "%Y%m%d%H%M.0",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d %H:%M:%S US/Eastern",
        "%Y%m%d %H:%M:%S America/New_York",
        "%Y%m%d %I:%M %p Europe/Amsterdam",
    ],
)
def test_compact_times_and_named_zones(read, spelling):
    hourly = PRICES.set_axis(pd.date_range("2019-01-31", periods=40, freq="h", name="date"))
    assert_same(read(hourly.to_csv(date_format=spelling)), hourly)


def test_a_remark_with_commas_may_end_a_long_file(read):
    prices = random_prices(150, 2)
    assert_same(read(prices.to_csv() + "\nSource: a vendor, 2024-01-05, no warranty, see terms\n"), prices)


def test_units_under_one_assets_fields(read):
    assert_same(read(BARS.to_csv().replace("\n", "\n,USD,USD,USD,USD,shares\n", 1)), PRICES[["A"]])


def test_currencies_can_be_series(read):
    rates = PRICES.set_axis(["USD", "JPY", "CHF"], axis=1)
    assert_same(read("Source,a bank,2024,daily\n" + rates.to_csv()), rates)
    assert_same(read(",Rates\n" + rates.rename_axis(None).to_csv()), rates)


def test_registry_numbers_name_series_and_crsp_marks_are_undone(read):
    table = read("gvkey,iid,datadate,prccd\n001690,01,20200102,5.5\n001690,01,20200103,6.5\n")
    assert table.to_dict("list") == {"001690": [5.5, 6.5]}
    assert read("store_id,date,sales\n7,2020-01-02,5\n7,2020-01-03,6\n").to_dict("list") == {"7": [5, 6]}
    table = read("PERMNO,date,PRC\n10107,20200102,5\n10107,20200103,-6\n14593,20200102,7\n14593,20200103,0\n")
    assert list(table) == ["10107", "14593"]
    np.testing.assert_array_equal(table, [[5, 7], [6, np.nan]])


@pytest.mark.parametrize(
    "names",
    ["series_1 series_2", "series series.1", "ID1 total", "total code_7", "value_1 value_2", "item_id_1 item_id_2"],
)
def test_numbered_columns_are_series(read, names):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(3, (40, 2)), PRICES.index, names.split())
    for frame in counts, counts * [0, 1], pd.concat([counts, counts[:5]]):
        assert_same(read(frame.to_csv()), frame[:40])
        assert_same(as_table(frame), frame[:40])


def test_names_that_resemble_those_of_ids_or_dates(read):
    rates = PRICES[["A", "B"]].set_axis(["ID", "NY"], axis=1).assign(ID=20 * [1.25, 1.5])
    assert_same(read(rates.to_csv()), rates)
    assert read("year,data_1,data_2\n2001,40000,1\n2002,41000,2\n")["data_1"].tolist() == [40000, 41000]
    numbered = LONG.replace({"A": "1", "B": "2", "C": "3"}).rename(columns={"ticker": "id1"})
    assert_same(read(numbered.to_csv(index=False)), PRICES.set_axis(["1", "2", "3"], axis=1))


def test_a_companys_name_is_not_a_field(read):
    prices = PRICES.set_axis(["Close Brothers", "Barclays", "High Yield"], axis=1)
    assert_same(read(prices.to_csv()), prices)


def test_series_that_are_not_asked_for_change_nothing(read, tmp_path):
    faulty = PRICES.assign(C=["oops", *PRICES["C"][1:]])
    long = faulty.reset_index().melt("date", var_name="ticker")
    for frame in faulty, faulty.assign(Volume=5, Close=1.5, Name="x"), long, pd.concat({"Close": faulty}, axis=1):
        assert_same(read(frame.to_csv(), "all.csv", tickers=("b", "A")), PRICES[["B", "A"]])
        assert_same(load_table(DataConfig(str(tmp_path), tickers=("A",))), PRICES[["A"]])
    with pytest.raises(UserError, match="names X, but the data hold A, B, C"):
        read(faulty.to_csv(), tickers=("A", "X"))


def test_the_ticker_low_is_not_the_days_low(read):
    assert read(BARS.to_csv(), "LOW.csv", tickers=("LOW",))["LOW"].tolist() == PRICES["A"].tolist()


def test_odd_files_do_not_block_a_folder(read, tmp_path, caplog):
    for name, text in {
        "A.csv": BARS.to_csv(date_format="%m/%d/%Y"),
        "DEAD.csv": "Date,Close\n",
        "EMPTY.csv": "",
        "NEW.csv": "Date,Close\n02/01/2010,1.5\n02/02/2010,1.6\n",
        "README.txt": "Downloaded on 2020-08-01, from a vendor\n",
        "COLUMNS.txt": "Date, the day\nClose, the last price\n",
        "archive.zip": "",
    }.items():
        (tmp_path / name).write_text(text)
    table = load_table(DataConfig(str(tmp_path)))
    assert list(table) == ["A", "NEW"]
    assert table["NEW"].dropna().to_dict() == {pd.Timestamp("2010-02-01"): 1.5, pd.Timestamp("2010-02-02"): 1.6}
    assert all(name in caplog.text for name in ("DEAD.csv", "README.txt", "NEW.csv"))
    (tmp_path / "B.csv").write_text(BARS.to_csv(date_format="%d/%m/%Y"))
    with pytest.raises(UserError, match=r"NEW\.csv: The dates are ambiguous"):
        load_table(DataConfig(str(tmp_path)))
    (tmp_path / "B.csv").write_text("when,Close\nweek 1,1.5\nweek 2,1.6\n")
    with pytest.raises(UserError, match=r"B\.csv: Found no column of dates"):
        load_table(DataConfig(str(tmp_path)))


STEPS = PRICES.set_axis(pd.RangeIndex(1, 41, name="ds"))
LONG_STEPS = STEPS.reset_index().melt("ds", var_name="unique_id", value_name="y")


@pytest.mark.parametrize(
    "frame",
    [
        LONG_STEPS,
        LONG_STEPS.drop(columns="ds"),
        LONG_STEPS.rename(columns={"ds": "time_idx"}).sort_values("time_idx", kind="stable"),
        STEPS.reset_index()[::-1],
        STEPS.reset_index(names="t"),
        STEPS.reset_index(drop=True),
    ],
)
def test_rows_may_be_steps(read, frame):
    for table in read(frame.to_csv(index=False) + "\n"), read(frame.to_csv(sep=";", decimal=",")), as_table(frame):
        assert_same(table, STEPS.set_axis(table.index))
        assert list(shown(table.index)) == list(range(1, 41))
        assert list(shown(future_dates(table.index, 2))) == [41, 42]
        assert Panel(table, TaskConfig("level")).season == 1


def test_steps_are_printed_as_steps_and_read_back(read, tmp_path, capsys):
    (path := tmp_path / "one.csv").write_text("load\n5.5\n6\n7\n\n4\n")
    data_command.main([str(path), "--target", "level"])
    assert (text := capsys.readouterr().out) == "step,load\n1,5.5\n2,6.0\n3,7.0\n4,\n5,4.0\n"
    assert list(shown(read(text).index)) == [1, 2, 3, 5]
    assert list(shown(read(STEPS.set_axis(STEPS.index + 4999).to_csv()).index[:1])) == [5000]


@pytest.mark.parametrize(("freq", "spelling"), [("YS", "%Y"), ("MS", "%Y-%m"), ("MS", "%b %Y"), ("D", "%m/%d/%y")])
def test_dates_may_run_across(read, freq, spelling):
    table = PRICES.set_axis(pd.date_range("1980", periods=40, freq=freq))
    across = table.set_axis(table.index.strftime(spelling)).T.rename_axis("Country")
    described = across.reset_index()
    described.insert(0, "Indicator", "Output")
    described.insert(2, "Latitude", [1.5, 2.5, 3.5])
    for text in across.to_csv(), 'Source,"a bank"\n\nUpdated,2024-06-28\n' + described.to_csv(index=False):
        assert_same(read(text), table)
    assert_same(read(across[:1].to_csv()), table[["A"]])
    assert_same(as_table(across), table)


def test_tickers_that_look_like_years_are_no_dates(read):
    prices = PRICES.set_axis(["2001", "2002", "2003"], axis=1)
    assert_same(read(prices.to_csv()), prices)
    assert_same(read(prices.rename_axis(None).to_csv()), prices)
    assert_same(as_table(prices), prices)


def test_a_second_table_is_named_and_left_out(read, caplog):
    months = PRICES.set_axis(pd.date_range("2005", periods=40, freq="MS"))
    first = "Returns\n\n" + months.to_csv(date_format="%Y%m")
    for second in (
        "\n Annual \n" + months[::12].mul(2).to_csv(date_format="%Y"),
        "\n Equal weights\n" + months.mul(2).to_csv(date_format="%Y%m"),
        "\n" + months.add_suffix("2").assign(D=1).to_csv(date_format="%Y%m"),
    ):
        caplog.clear()
        assert_same(read(first + second), months)
        assert "Left out a second table" in caplog.text
    assert_same(read(PRICES[:25].to_csv() + "\n" + PRICES[20:].to_csv()), PRICES)


def test_unix_times_need_no_header(read):
    text = BARS.set_axis(PRICES.index.as_unit("ms").astype(int)).to_csv(header=False)
    with pytest.raises(UserError, match=r"no header.*--data\.column"):
        read(text)
    assert_same(read(text, column="5"), PRICES[["A"]].set_axis(["column 5"], axis=1))


def test_dates_cut_the_table_inclusively(read):
    start, end = datetime.date(2010, 1, 5), datetime.date(2010, 1, 8)
    assert_same(read(PRICES.to_csv(), start=start, end=end), PRICES[1:5])
    with pytest.raises(UserError, match="the data run from 2010-01-04"):
        read(PRICES.to_csv(), start=datetime.date(2020, 1, 1))


def test_limits(read, monkeypatch):
    many = pd.DataFrame(1.0, PRICES.index[:3], [f"S{i}" for i in range(1025)])
    for content in many.to_csv(), many.stack().rename_axis(["date", "ticker"]).to_csv():
        with pytest.raises(UserError, match="1,025 series, and the limit is 1,024"):
            read(content)
    assert list(read(many.to_csv(), tickers=("S7",))) == ["S7"]
    for limit in "MAX_ROWS", "MAX_BYTES":
        monkeypatch.setattr(limits, limit, 30)
        with pytest.raises(UserError, match="dates of" if limit == "MAX_ROWS" else "MB"):
            read(PRICES.to_csv())


def test_the_sample_has_the_papers_dates():
    panel = Panel(load_table(DataConfig(source="sample")))
    assert panel.table.shape == (2394, 9)
    assert [str(date.date()) for date in panel.dates[[0, -1]]] == ["2010-06-29", "2019-12-31"]
    assert load_table(DataConfig(source="sample", end=datetime.date(2022, 1, 1))).index[-1].year == 2019


def test_spreadsheets_get_text_not_formulas():
    frame = pd.DataFrame({"=a": ["@b", "c"], "x": [-1.5, 2]}, pd.Index(["+d", "e"], name="series"))
    write_csv(frame, out := io.StringIO(), index=True)
    assert out.getvalue() == "series,'=a,x\n'+d,'@b,-1.5\ne,c,2.0\n"


@given(
    names=st.lists(
        st.text("=+-@'\",;é1A ", min_size=1, max_size=5).map(str.strip).filter(bool),
        min_size=3,
        max_size=3,
        unique=True,
    ),
    values=st.lists(st.floats(-1e12, 1e12), min_size=3, max_size=3),
)
def test_what_is_written_reads_back(tmp_path_factory, names, values):
    table = PRICES[:4].set_axis(names, axis=1) / 7
    table.iloc[1], table.iloc[2, 0] = values, np.nan
    write_csv(table, path := tmp_path_factory.getbasetemp() / "written.csv", index=True)
    assert_same(load_table(DataConfig(str(path))), table)


def test_the_data_command_prints_the_panel(tmp_path, capsys):
    BARS[::-1].to_csv(path := tmp_path / "A.csv", sep=";", decimal=",")
    data_command.main([str(path), "--data.end", "2010-01-05"])
    assert capsys.readouterr().out == f"date,A\n2010-01-04,{PRICES.iat[0, 0]}\n2010-01-05,{PRICES.iat[1, 0]}\n"


def test_vendors_real_exports(shared):
    for file in pd.read_csv(shared / "formats/expected.csv").itertuples():
        table = load_table(DataConfig(str(shared / "formats" / file.file)))
        assert table.shape == (file.rows, file.series), file.file
        assert list(table.index[[0, -1]]) == [pd.Timestamp(file.first), pd.Timestamp(file.last)]
        assert table.iloc[-1].sum() == pytest.approx(file.last_row_sum, abs=1e-4)


@pytest.mark.parametrize("name", ["paper_close", "sp500_panel", "ETTh1", "AirPassengers"])
def test_real_panels_read_exactly(shared, name):
    header, *rows = [line.split(",") for line in (shared / f"data/{name}.csv").read_text().splitlines()]
    table = load_table(DataConfig(str(shared / f"data/{name}.csv")))
    assert list(table) == header[1:]
    assert table.to_numpy().tolist() == [[float(cell) for cell in row[1:]] for row in rows]
