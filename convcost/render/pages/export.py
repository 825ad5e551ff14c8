"""The page of `export`."""

from convcost.commands.export import Export
from convcost.numbers import formatting
from convcost.render.page import Note, Page, View


def page(export: Export, view: View) -> Page:
    costs = f"{formatting.short(export.report.params)} parameters and {formatting.short(export.report.macs)} MACs"
    what = f"the class {export.class_name}" if export.class_name else "random weights"
    return [Note(f"Wrote {export.path}, with {what}: {costs}.")]
