"""The user's files. Every read and every write goes through here."""

from convcost.files.reading import FileId, locate, note_read, noting_reads, read_standard_input, read_start, read_text
from convcost.files.writing import BASELINE_NAME, Kind, check_writable, is_stream, write_file

__all__ = [
    "BASELINE_NAME",
    "FileId",
    "Kind",
    "check_writable",
    "is_stream",
    "locate",
    "note_read",
    "noting_reads",
    "read_standard_input",
    "read_start",
    "read_text",
    "write_file",
]
