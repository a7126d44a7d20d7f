"""Stand in for a rater: read a review sheet, fill it in, and save it."""

import csv

from openpyxl import load_workbook

FIRST_RATING, REPLY = 4, 3


def read_rows(path):
    if path.suffix == ".xlsx":
        return [[value or "" for value in row] for row in load_workbook(path)["Ratings"].values]
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def filled(rows, level=lambda row, principle: 1, rater=""):
    """A copy in which each rating is `level(row, principle's position)`."""
    header, *body = rows
    principles = range(len(header) - FIRST_RATING - 1)
    return [list(header), *([*row[:FIRST_RATING], *(level(row, n) for n in principles), rater] for row in body)]


def save_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path
