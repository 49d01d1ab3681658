"""`inquest verify`: the verifier, for a hypothesis of your own."""

from typing import TYPE_CHECKING

import click

from inquest.cli.target import TARGETS, target
from inquest.cli.terminal import Exit, note

if TYPE_CHECKING:
    from inquest.mcp.incident import Incident

NO_FRESH_DATA = 4


@click.command(epilog=TARGETS)
@target
@click.argument("culprit")
@click.argument("fault")
@click.option("--rises", multiple=True, metavar="SIGNAL[=DETAIL]", help="Predict that this is higher than before.")
@click.option("--falls", multiple=True, metavar="SIGNAL[=DETAIL]", help="Predict that this is lower than before.")
@click.option("--promql", multiple=True, metavar="NAME=QUERY", help="The query behind the metric NAME.")
@click.option("--kind", default="Service", show_default=True, help="Service, Node, Namespace or External.")
@click.option("--place", metavar="NAME", help="Where the harm starts, if CULPRIT only triggered it.")
@click.option("--caller", metavar="NAME", help="The calling service, if only its calls are affected.")
def command(
    incident: "Incident",
    culprit: str,
    fault: str,
    rises: tuple[str, ...],
    falls: tuple[str, ...],
    promql: tuple[str, ...],
    kind: str,
    place: str | None,
    caller: str | None,
) -> None:
    """Test that CULPRIT has FAULT, by predictions about the data after the cut. Each test makes the next stricter.

    \b
      inquest verify DIR payment Errors --rises errors
      inquest verify inv/slow ad CpuSaturation --rises metric=cpu --rises ownTime

    `inquest query TARGET --signals CULPRIT` lists what can be predicted. Prints `pass` (exit code 0), `fail` (3) with
    the rule of proof that failed, or `no fresh data` (4).
    """
    from inquest.llm.actions import Submit

    if not rises and not falls:
        raise click.UsageError("Give at least one prediction, with --rises or --falls.")
    queries = {name: query for name, _, query in (text.partition("=") for text in promql)}
    predictions = [
        {"signal": signal, "detail": detail, "direction": direction, "promql": queries.get(detail)}
        for direction, texts in (("rises", rises), ("falls", falls))
        for signal, _, detail in (text.partition("=") for text in texts)
    ]
    claim = {"kind": kind, "name": culprit, "place": place, "caller": caller, "fault": fault}
    verdict = incident.verify(Submit.parse(claim | {"predictions": predictions}))
    click.echo(verdict.word)
    for line in verdict.notes:
        note(line)
    raise SystemExit({"pass": Exit.OK, "fail": Exit.INCONCLUSIVE}.get(verdict.word, NO_FRESH_DATA))
