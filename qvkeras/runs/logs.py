"""A run's append-only logs: two CSV files, and TensorBoard events."""

import csv
import io
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from qvkeras.envs.info_numbers import known_values

Row = dict[str, Any]


class CsvLog:
    """A checkpoint notes the file's size. Cutting back to it undoes the rows that came later.

    A file that is continued keeps the columns that it has.
    """

    def __init__(self, path: Path, columns: Sequence[str], size: int = 0) -> None:
        self._path, self._columns = path, columns
        path.touch()
        os.truncate(path, size)
        if size:
            with path.open(newline="", encoding="utf-8") as file:
                self._columns = next(csv.reader(file))
        else:
            self.append([{column: column for column in columns}])

    def append(self, rows: Iterable[Row]) -> None:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n", extrasaction="ignore").writerows(
            rows
        )
        with self._path.open("ab") as file:
            file.write(text.getvalue().encode())

    def synced_size(self) -> int:
        with self._path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()


class TensorBoardLog:
    """Scalars by step. Written as plain records, because `tf.summary` needs TensorBoard itself."""

    def __init__(self, folder: Path, step: int) -> None:
        path = folder / f"events.out.tfevents.{time.time_ns()}.qvkeras"
        self._writer = tf.io.TFRecordWriter(str(path))
        self._write(file_version="brain.Event:2")
        # Tells TensorBoard to drop what an earlier process logged after its last checkpoint.
        start = tf.compat.v1.SessionLog(status=tf.compat.v1.SessionLog.START)
        self._write(step=step + 1, session_log=start)

    def close(self) -> None:
        self._writer.close()

    def scalars(self, group: str, rows: Sequence[Mapping[str, float | None]]) -> None:
        summary = tf.compat.v1.Summary()
        for column in rows[0].keys() - {"step"}:
            if (values := known_values(column, [row[column] for row in rows])).size:
                summary.value.add(tag=f"{group}/{column}", simple_value=values.mean())
        self._write(step=rows[-1]["step"], summary=summary)

    def _write(self, **fields: object) -> None:
        self._writer.write(tf.compat.v1.Event(wall_time=time.time(), **fields).SerializeToString())
        self._writer.flush()
