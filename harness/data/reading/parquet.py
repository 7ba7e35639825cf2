"""Read the rows of a Parquet file."""

from pathlib import Path
from typing import Any

from harness.core.errors import DataError
from harness.core.text import require_size
from harness.data.reading.workbook import MAX_CELLS


def read_parquet(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The place and fields of each row. Lists and structs arrive as JSON's would."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        require_size(path, path.stat().st_size)
        with ParquetFile(path) as file:
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            require_size(path, sum(group.total_byte_size for group in groups))
            if sum(group.column(at).num_values for group in groups for at in range(group.num_columns)) > MAX_CELLS:
                raise DataError(f"{path} holds more than the limit of {MAX_CELLS:,} values.")
            records, size = [], 0
            for batch in file.iter_batches(batch_size=256):
                require_size(path, size := size + batch.nbytes)  # a repeated text is stored, and declared, once
                records += batch.to_pylist()
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise DataError(f"{path} is not a readable Parquet file ({error}). Download or export it again.") from error
    return [(f"{path}, row {number}", record) for number, record in enumerate(records, 1)]
