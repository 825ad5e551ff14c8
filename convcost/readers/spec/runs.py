"""What each block and call of a spec did, which `export` needs beside the graph."""

from dataclasses import dataclass, field
from typing import Any

from convcost.graph import Node, Tensor
from convcost.readers.request import Request
from convcost.readers.spec.calls import Callee
from convcost.readers.spec.definition import Spec
from convcost.readers.spec.expand import Expander
from convcost.readers.spec.library import INCLUDE
from convcost.readers.spec.scope import Called, Scope
from convcost.readers.spec.steps import BlockDefinition, Body, Call, Step
from convcost.readers.spec.values import Value


@dataclass(eq=False)
class CallRun:
    """One copy of one call."""

    call: Call
    name: str  # of its op or block
    is_include: bool
    arguments: list[Value] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    block: "BlockRun | None" = None


@dataclass(eq=False)
class StepRun:
    step: Step
    source: Tensor | None  # None: it goes on from the step above
    calls: list[list[CallRun]]  # the copies of each
    names: list[str]  # of the calls, after the step's label
    result: Any = None


@dataclass(eq=False)
class BlockRun:
    name: str
    body: Body
    scope: Scope
    arguments: dict[str, Value]
    is_a_spec: bool  # the whole network, or one that it includes
    steps: list[StepRun] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)


class Recorder(Expander):
    def __init__(self, spec: Spec, request: Request) -> None:
        super().__init__(spec, request)
        self.network: BlockRun
        self._blocks: list[BlockRun] = []
        self._calls: list[CallRun] = []

    def _run_block(self, block: BlockDefinition, *rest: Any) -> Tensor:
        self._calls[-1].name = block.name
        return super()._run_block(block, *rest)

    def _run_body(self, body: Body, scope: Scope, path: str, is_top: bool = False) -> Tensor:
        arguments = {name: value for name, value in scope.items() if name != "input"}
        is_a_spec = is_top or self._calls[-1].is_include
        run = BlockRun("" if is_top else self._calls[-1].name, body, scope, arguments, is_a_spec)
        if is_top:
            self.network = run
        else:
            self._calls[-1].block = run
        self._blocks.append(run)
        result = super()._run_body(body, scope, path, is_top)
        self._blocks.pop()
        return result

    def _run_step(self, step: Step, scope: Scope, path: str, x: Tensor, names: list[str]) -> Tensor:
        run = StepRun(step, x if len(names) < len(step.calls) else None, [], [name.partition(".")[2] for name in names])
        self._blocks[-1].steps.append(run)
        run.result = super()._run_step(step, scope, path, x, names)
        return run.result

    def _run_call(self, call: Call, scope: Scope, path: str, x: Tensor, calls: list[Called]) -> Tensor:
        self._blocks[-1].steps[-1].calls.append([])
        return super()._run_call(call, scope, path, x, calls)

    def _run_copy(self, call: Call, callee: Callee, *rest: Any) -> Tensor:
        run, start = CallRun(call, callee.name, callee is INCLUDE), len(self.nodes)
        self._blocks[-1].steps[-1].calls[-1].append(run)
        self._calls.append(run)
        result = super()._run_copy(call, callee, *rest)
        self._calls.pop()
        run.nodes = self.nodes[start:]
        if run.block:
            run.block.results = [result]
        return result

    def _apply(self, callee: Callee, ordered: list[Value], named: dict[str, Value], *rest: Any) -> Tensor:
        self._calls[-1].arguments = [*ordered, *named.values()]
        return super()._apply(callee, ordered, named, *rest)
