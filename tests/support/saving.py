"""Rows, saved in each format by a library other than the one that reads it."""

import csv
import io
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue().encode()


def as_jsonl(objects, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in objects).encode()


def as_parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist(table) if isinstance(table, list) else table, file, **options
    )
    return file.getvalue()


def as_xlsx(*worksheets, hidden=()):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for at, rows in enumerate(worksheets):
        worksheet = book.create_sheet()
        worksheet.sheet_state = "hidden" if at in hidden else "visible"
        for row in rows:
            worksheet.append(row)
    book.save(file)
    return file.getvalue()
