"""From a folder of files to the series in all of them."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from data_pipeline.errors import NoData, WrongSetting, require
from data_pipeline.settings import DataConfig
from data_pipeline.sources import limits
from data_pipeline.sources.files import data_files, series_in, stem_of
from data_pipeline.sources.names import look_up
from data_pipeline.sources.series import Found, merge_repeats
from data_pipeline.sources.zones import on_one_clock
from data_pipeline.wording import Notes, listed

log = logging.getLogger(__name__)


def read_folder(folder: Path, config: DataConfig, notes: Notes) -> list[Found]:
    paths, others = data_files(folder)
    require(paths, f"{folder} holds no CSV, Parquet or Excel file.")
    if others:
        notes.append(f"Left out what is not a data file: {listed(path.name for path in others)}.")
    stems = look_up(config.tickers, map(stem_of, paths))
    if config.tickers and stems.keys() == set(config.tickers):
        paths = [path for path in paths if stem_of(path) in stems.values()]
    limits.check_series(len(paths))
    limits.check_bytes(sum(path.stat().st_size for path in paths))

    def read(path: Path, **settings: Any) -> Found:
        stem = stem_of(path)
        tickers = () if stem in stems.values() else config.tickers
        found = series_in(path, dataclasses.replace(config, tickers=tickers, **settings), notes)
        if tickers or len(found.held) > 1:
            return found
        return dataclasses.replace(found, table=found.table.set_axis([stem], axis=1), held=[stem])

    files, undecided = {}, {}
    for path in paths:
        try:
            files[path] = read(path)
        except NoData as error:
            log.warning(f"Left out {error}")
        except WrongSetting as error:
            if error.setting != "date_order":
                raise
            undecided[path] = error
    orders = {found.date_order for found in files.values()} - {None}
    for path, doubt in undecided.items():
        if len(orders) != 1:
            raise doubt
        (order,) = orders
        files[path] = read(path, date_order=order)
        notes.append(f"Read the dates of {path.name} in the order of the other files, {order}.")
    require(files, f"No file in {folder} holds rows of data.")
    return [files[path] for path in sorted(files)]


def joined(files: list[Found], notes: Notes) -> Found:
    tables = on_one_clock([found for found in files if found.table.shape[1]], notes) or [files[0].table]
    if len(files) == 1:
        return dataclasses.replace(files[0], table=tables[0])
    dates = tables[0].index
    for table in tables[1:]:
        dates = dates.union(table.index)
    limits.check_table(len(dates), sum(table.shape[1] for table in tables))
    table = merge_repeats(pd.concat([table.reindex(dates) for table in tables], axis=1))
    held = list(dict.fromkeys(name for found in files for name in found.held))
    return Found(table, held)
