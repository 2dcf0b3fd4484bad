"""Files for the readers' tests to read."""

import io

import openpyxl
import pyarrow.parquet as pq

from bayesfit.data.read import read_table


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def read_rows(path):
    return read_table(path.read_bytes(), str(path))
