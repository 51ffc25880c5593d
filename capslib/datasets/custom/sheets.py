"""Reads a table of labels as text, however it was saved: its cells, its header, its row numbers."""

import csv
import io
import json
import re
import warnings
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from capslib.datasets.custom.labels import spelling
from capslib.datasets.custom.matching import TABLE_SUFFIXES, Files

TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SEPARATORS = ("\t", ";", ",", "|", " ")
SAMPLED = 1000  # rows, which show whether a column names images


def cell_text(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if whole else value).strip("\ufeff\u200b").strip()


def image_columns(cells: pd.DataFrame, files: Files) -> pd.Series:
    """Count, in a sample of each column, the different texts that name a file."""
    sample = cells.iloc[:: len(cells) // SAMPLED + 1].map(cell_text)
    counts = {
        name: sum(bool(files.find(text)) for text in column.unique())
        for name, column in sample.items()
    }
    return pd.Series(counts, dtype=int)


def read_text(path: Path, encoding: str | None) -> list[pd.DataFrame]:
    """Return the cells under each separator. Where a row has ended, they are missing."""
    content = path.read_bytes()
    try:
        text = content.decode(encoding or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"Line {line} of {path} is not in {error.encoding}. Save it as CSV UTF-8, or pass its "
            "encoding, such as encoding='cp1252' for Excel's plain CSV in the West."
        ) from None
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}.") from None
    grids = []
    for separator in SEPARATORS:
        lines = io.StringIO(text, newline="")
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise ValueError(f"{path} is no table, or has an open quote: {error}.") from error
        grids.append(pd.DataFrame(dict(enumerate(zip_longest(*rows)))))
    return grids


def read_workbook(path: Path, sheet: str | None, files: Files) -> pd.DataFrame:
    """Return the cells of `sheet`, or of the only sheet that names images."""
    try:
        with warnings.catch_warnings():  # pandas has no way to pass calamine this argument
            warnings.filterwarnings("ignore", "The default load_merged_cells", DeprecationWarning)
            sheets = pd.read_excel(
                path, None, header=None, dtype=object, na_filter=False, engine="calamine"
            )
    except Exception as error:  # calamine has an error of its own for each format
        raise ValueError(f"{path} cannot be read as a workbook: {error}") from error
    if sheet is None:
        fitting = [name for name, cells in sheets.items() if image_columns(cells, files).any()]
        if len(fitting) < 2:
            return sheets[(fitting or list(sheets))[0]]
    if sheet not in sheets:
        raise ValueError(f"Pass sheet= to choose among the sheets of {path}: {list(sheets)}.")
    return sheets[sheet]


def read_sheet(path: Path, files: Files, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """Return the table's text under its header. The index has the rows' numbers, from 1."""
    is_text = path.suffix.lower() in TEXT
    grids = read_text(path, encoding) if is_text else [read_workbook(path, sheet, files)]
    if len(grids[0]) < 2:
        raise ValueError(f"{path} has no rows of labels.")
    counts = [image_columns(grid, files) for grid in grids]
    best = max(range(len(grids)), key=lambda n: (max(counts[n], default=0), len(counts[n]) > 1))
    if not counts[best].any():
        raise no_images(str(path), files)
    grid = grids[best].set_axis(grids[best].index + 1)
    cells = grid.map(cell_text)
    cells = cells[(cells != "").any(axis=1)]
    top = header_row(cells, counts[best].idxmax(), files)
    names = [""] * cells.shape[1]
    if top is not None:
        names = [spelling(name) for name in cells.loc[top]]
        cells = cells[(cells.index > top) & (cells != cells.loc[top]).any(axis=1)]
        beyond = (cells.loc[:, grid.loc[top].isna()] != "").any(axis=1)
        if beyond.any():
            raise ValueError(
                f"Row {beyond.idxmax()} of {path} has more cells than the header in row {top}. "
                "Name each column, and put quotes round text that holds the separator."
            )
    used = [n for n, name in enumerate(names) if name or (cells[n] != "").any()]
    return cells[used].set_axis([names[n] or f"column {n + 1}" for n in used], axis=1)


def header_row(cells: pd.DataFrame, image: int, files: Files) -> int | None:
    """Find the row above the first image that has the most names, and of equals the last.

    Titles and units have fewer names. A row of data whose file is missing does not count.
    """
    found = cells[cells[image].map(lambda text: bool(files.find(text)))]
    patterns = set(found[image].str.replace(r"\d+", "0", regex=True))
    names = {}
    for number, row in cells[cells.index < found.index[0]][::-1].iterrows():
        name = row[image]
        like_a_file = name.lower().endswith(TABLE_SUFFIXES) or re.sub(r"\d+", "0", name) in patterns
        filled = row[row != ""]
        recurs = any((found[column] == text).any() for column, text in filled.items())
        if len(filled) > 1 and not like_a_file and not recurs:
            names[number] = filled.nunique()
    return max(names, key=names.__getitem__, default=None)


def no_images(title: str, files: Files) -> ValueError:
    if not files.folders:
        return ValueError(
            f"Nothing in {title} names an image by its path. If it has only the files' names, "
            "pass folder= to say where they are."
        )
    where = ", ".join(str(folder.absolute()) for folder in files.folders)
    example = f", such as {files.all[0].name!r}" if files.all else ""
    return ValueError(
        f"Nothing in {title} names one of the {len(files.all):,} images found in {where}{example}. "
        "If the images are elsewhere, pass folder=."
    )
