"""The page of `verify`."""

from typing import Any

from convcost.commands.verify.result import ModelVerification, Tally, Verification
from convcost.numbers import formatting
from convcost.render.page import Column, Facts, Heading, Note, Page, Row, Table, View, names_column

_MOST_MISMATCHES = 20
_MOST_IN_FULL = 8


def page(verification: Verification, view: View) -> Page:
    verdicts = verification.models
    parts: Page = [_summary(verdicts)] if len(verdicts) > _MOST_IN_FULL else []
    for verdict in verdicts:
        if len(verdicts) <= _MOST_IN_FULL or not verdict.passed:
            parts += _in_full(verdict)
    failed = [verdict.report.model for verdict in verdicts if not verdict.passed]
    if failed:
        return [*parts, Note(f"Verification failed for {formatting.listed(failed)}.", "bad")]
    if partly := [verdict.report.model for verdict in verdicts if not verdict.has_every_witness]:
        return [*parts, Note(f"torch agrees, but fvcore did not run on {formatting.listed(partly)}.", "warn")]
    return [*parts, Note(f"Verified {formatting.counted(len(verdicts), 'model')}, with no tolerance.", "good")]


def _summary(verdicts: list[ModelVerification]) -> Table:
    rows = []
    for verdict in verdicts:
        report = verdict.report
        checked = [tally.witness for tally in verdict.tallies if tally.witness == "fvcore" and tally.total is not None]
        checked += [each.subject for each in verdict.findings if each.passed and each.subject != "layers"]
        figures = formatting.exact(report.params), formatting.exact(report.macs)
        rows.append(Row([report.model, *figures, ", ".join(checked) if verdict.passed else "FAILED"]))
    return Table([names_column("model"), Column("parameters"), Column("MACs"), Column("agrees with", "left")], rows)


def _equation(tally: Tally, ours: int) -> str:
    if tally.total is None:
        return f"did not run ({tally.failure})"
    terms = {name: amount for name, amount in tally.terms.items() if amount}
    signs = ["+" if amount > 0 else "-" for amount in terms.values()]
    names = "".join(f" {sign} {name}" for sign, name in zip(signs, terms))
    amounts = "".join(f" {sign} {formatting.exact(abs(amount))}" for sign, amount in zip(signs, terms.values()))
    amounts = f" = {formatting.exact(ours)}{amounts}" if terms else ""
    is_balanced = tally.total == ours + sum(terms.values())
    return f"{formatting.exact(tally.total)} {'=' if is_balanced else 'is not'} ours{names}{amounts}"


def _figure(value: Any) -> str:
    if isinstance(value, tuple):
        return formatting.shape(value)
    return formatting.exact(value) if isinstance(value, int) else str(value)


def _in_full(verdict: ModelVerification) -> Page:
    report = verdict.report
    lines = [("ours", f"{formatting.exact(report.params)} parameters, {formatting.exact(report.macs)} MACs")]
    for tally in verdict.tallies:
        lines.append((tally.witness, _equation(tally, report.macs)))
    lines += [(finding.subject, finding.text) for finding in verdict.findings]
    if verdict.unconfirmed:
        lines.append(("unconfirmed", f"no witness can count {formatting.listed(verdict.unconfirmed)}"))
    if not verdict.passed:
        heading = Heading(report.model, "FAILED", "bad")
    elif verdict.has_every_witness:
        heading = Heading(report.model, "verified", "good")
    else:
        heading = Heading(report.model, "confirmed by torch alone", "warn")
    parts: Page = [heading, Facts(lines)]
    if verdict.mismatches:
        shown = verdict.mismatches[:_MOST_MISMATCHES]
        rows = [Row([m.layer, m.figure, _figure(m.ours), _figure(m.theirs), m.witness]) for m in shown]
        if hidden := len(verdict.mismatches) - len(shown):
            rows.append(Row([f"and {hidden:,} more", "", "", "", ""], tone="dim"))
        columns = [Column("layer", "left"), Column("figure", "left"), Column("ours"), Column("theirs")]
        parts.append(Table([*columns, Column("witness", "left")], rows))
    return parts
