"""The page of `list`."""

from convcost.commands.listing import Listing
from convcost.numbers import formatting
from convcost.render.page import Column, Note, Page, Row, Table, View
from convcost.render.pages import notation
from convcost.runtimes.profiles import Profile


def _holds_for(device: Profile) -> str:
    steps = f" Training: {device.training.holds_for()}." if device.training else ""
    return f"Inference: {device.holds_for()}.{steps}"


def page(listing: Listing, view: View) -> Page:
    specs = []
    for kind, reports in listing.by_kind().items():
        specs.append(Row([kind, "", "", "", ""], tone="strong"))
        for report in reports:
            figures = formatting.short(report.params), formatting.short(report.macs), notation.field_cell(report.field)
            specs.append(Row([report.model, *figures, " ".join(report.graph.variables)], indent=1))
    devices = [Row([device.name, _holds_for(device)]) for device in listing.devices]
    devices.append(Row(["tflite-micro", "The arena in RAM, and the file in flash, of any microcontroller."]))
    titles = [Column("spec", "left"), Column("params"), Column("MACs"), Column("field")]
    return [
        Table([*titles, Column("variables", "left", wraps=20)], specs),
        Table([Column("device", "left"), Column("holds for", "left", wraps=20)], devices),
        Note(notation.field_legend([report.field for report in listing.models]), "dim"),
        Note("Try: convcost count resnet50 --set width=32 --device rtx4090", "dim"),
    ]
