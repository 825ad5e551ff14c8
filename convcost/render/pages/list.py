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
    for kind, records in listing.by_kind().items():
        specs.append(Row([kind, "", "", "", ""], tone="strong"))
        for each in records:
            counts = (formatting.short(each["totals"][key]) for key in ("params", "macs"))
            specs.append(
                Row([each["model"], *counts, notation.field_of_record(each), " ".join(each["vars"])], indent=1)
            )
    devices = [Row([device.name, _holds_for(device)]) for device in listing.devices]
    devices.append(Row(["tflite-micro", "The arena in RAM, and the file in flash, of any microcontroller."]))
    titles = [Column("spec", "left"), Column("params"), Column("MACs"), Column("field")]
    return [
        Table([*titles, Column("variables", "left", wraps=20)], specs),
        Table([Column("device", "left"), Column("holds for", "left", wraps=20)], devices),
        Note(notation.FIELD_LEGEND, "dim"),
        Note("Try: convcost count resnet50 --set width=32 --device rtx4090", "dim"),
    ]
