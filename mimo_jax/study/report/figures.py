"""The report's figures. Colour is always the augmentation."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mimo_jax.config.augmentations import NO_AUGMENTATION
from mimo_jax.config.registry import METHODS
from mimo_jax.io import plots
from mimo_jax.study import treatments
from mimo_jax.study.analysis import Group, Study, cell_title, unaugmented
from mimo_jax.study.results import Cell
from mimo_jax.study.statistics import estimate

_MARKERS = "osD^vP*X"
_PANELS_ACROSS = 4


def every(study: Study) -> Iterator[tuple[str, Figure]]:
    """Those that the results allow: a CSV has no bins and no severities."""
    canvas = _Canvas(study)
    for make in (figure4, differences, reliability, severity, cost):
        if figure := make(canvas):
            yield make.__name__, figure


class _Canvas:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.cells = [cell for cell in study.runs if study.scored(cell)]
        names = dict.fromkeys(cell.augmentation for cell in self.cells)
        self.colours = dict(zip(names, itertools.cycle(plots.COLOURS)))

    def groups(self, keep: Callable[[Cell], object] = bool) -> dict[Group, list[Cell]]:
        found = {
            group: [cell for cell in cells if cell in self.cells and keep(cell)]
            for group, cells in self.study.groups.items()
        }
        return {group: cells for group, cells in found.items() if cells}

    def summaries(self, cell: Cell) -> list[Any]:
        return [run.summary for run in self.study.scored(cell) if run.summary]

    def grid(
        self,
        count: int,
        across: int,
        size: tuple[float, float],
        extra: Sequence[Line2D] = (),
        skip: str | None = None,
    ) -> tuple[Figure, list[Axes]]:
        across = min(across, count)
        down = math.ceil(count / across)
        figure = Figure((max(6.0, size[0] * across), size[1] * down + 0.5), layout="constrained")
        keys = [
            Line2D([], [], color=colour, linewidth=5, label=treatments.title(name))
            for name, colour in self.colours.items()
            if name != skip
        ]
        _add_legend(figure, [*keys, *extra])
        return figure, [figure.add_subplot(down, across, n + 1) for n in range(count)]


def figure4(canvas: _Canvas) -> Figure:
    """ECE by model family."""
    study, groups = canvas.study, canvas.groups()
    families = max(len(_methods(cells)) for cells in groups.values())
    size = (max(3.6, 0.2 * families * (len(canvas.colours) + 2)), 2.9)
    floor = Line2D([], [], color="black", linestyle=":", label="If calibrated")
    has_floor = any(study.by_seed(cell, "chance_ece") for cell in canvas.cells)
    figure, panels = canvas.grid(
        len(groups), 3 if families <= 4 else 1, size, [floor] if has_floor else []
    )
    width = 0.8 / len(canvas.colours)
    for axes, (group, cells) in zip(panels, groups.items(), strict=True):
        methods = _methods(cells)
        for cell in cells:
            offset = list(canvas.colours).index(cell.augmentation) + 0.5
            x = methods.index(cell.method) - 0.4 + width * offset
            values = list(study.by_seed(cell, "ece").values())
            axes.bar(x, np.mean(values), width * 0.92, color=canvas.colours[cell.augmentation])
            axes.plot([x] * len(values), values, ".", color="black", markersize=2.5)
            chance = study.mean(cell, "chance_ece")
            axes.plot([x - width / 2, x + width / 2], [chance] * 2, ":", color="black", linewidth=1)
        axes.set_xticks(range(len(methods)), map(METHODS.title, methods), fontsize=8)
        axes.set(title=study.group_title(group), ylabel="ECE")
    return figure


def differences(canvas: _Canvas) -> Figure | None:
    """Each treatment's change in ECE, with its interval and the margin."""
    study = canvas.study
    groups = canvas.groups(lambda cell: cell != unaugmented(cell) and study.effect(cell, "ece"))
    if not groups:
        return None
    height = 0.9 + 0.22 * max(map(len, groups.values()))
    figure, panels = canvas.grid(len(groups), 2, (5.0, height), skip=NO_AUGMENTATION)
    for axes, (group, cells) in zip(panels, groups.items(), strict=True):
        axes.axvspan(0, study.margin, color="0.88", linewidth=0)
        axes.axvline(0, color="black", linewidth=0.8)
        for row, cell in enumerate(cells):
            rise, colour = estimate(study.effect(cell, "ece")), canvas.colours[cell.augmentation]
            axes.plot([rise.low, rise.high], [row, row], color=colour, linewidth=1.6)
            axes.plot(rise.mean, row, "o", color=colour, markersize=4.5)
        axes.set_yticks(range(len(cells)), map(cell_title, cells))
        axes.set(title=study.group_title(group), ylim=(len(cells) - 0.5, -0.5))
        axes.set_xlabel("Change in ECE (grey: the margin)")
        axes.locator_params(axis="x", nbins=5)
    return figure


def reliability(canvas: _Canvas) -> Figure | None:
    """Accuracy against confidence, with seeds pooled."""

    def draw(axes: Axes, summaries: list[Any], colour: str) -> None:
        bins = {k: np.sum([s["bins"][k] for s in summaries], axis=0) for k in summaries[0]["bins"]}
        plots.reliability(axes, bins, color=colour)
        axes.set(xlabel="Confidence", ylabel="Accuracy")

    return _by_method(canvas, canvas.groups(canvas.summaries), [draw])


def severity(canvas: _Canvas) -> Figure | None:
    """Accuracy and ECE against the corruptions' severity."""

    def drawing(score: str, label: str) -> Callable[..., None]:
        def draw(axes: Axes, summaries: list[Any], colour: str) -> None:
            values = [
                [one[score] for one in sets] for s in summaries for sets in s["sets"].values()
            ]
            axes.plot(range(1, 6), np.mean(values, axis=0), "o-", color=colour, markersize=3.5)
            axes.set(xlabel="Severity", ylabel=label, xticks=range(1, 6))

        return draw

    groups = canvas.groups(lambda cell: any("sets" in s for s in canvas.summaries(cell)))
    return _by_method(canvas, groups, [drawing("accuracy", "Accuracy"), drawing("ece", "ECE")])


def cost(canvas: _Canvas) -> Figure | None:
    """NLL and ECE against the FLOP of training and of prediction."""
    study = canvas.study
    if not (groups := canvas.groups(lambda cell: study.by_seed(cell, "train_flop"))):
        return None
    markers = dict(zip(_methods(canvas.cells), itertools.cycle(_MARKERS)))
    keys = [
        Line2D(
            [], [], color="0.3", marker=marker, fillstyle="none", ls="", label=METHODS.title(method)
        )
        for method, marker in markers.items()
    ]
    figure, panels = canvas.grid(4 * len(groups), 4, (2.7, 3.4), keys)
    costs = {"train_flop": "FLOP to train", "predict_flop": "FLOP to predict one image"}
    combinations = itertools.product(groups.items(), ("nll", "ece"), costs)
    for axes, ((group, cells), score, price) in zip(panels, combinations, strict=True):
        for cell in cells:
            style: dict[str, Any] = {
                "marker": markers[cell.method],
                "color": canvas.colours[cell.augmentation],
            }
            point = study.mean(cell, price), study.mean(cell, score)
            axes.plot(*point, markersize=5.5, fillstyle="none", **style)  # Many share one cost.
        axes.set(xlabel=costs[price], ylabel=score.upper(), title=study.group_title(group))
        prices = [study.mean(cell, price) for cell in cells]
        axes.set(xscale="log", xlim=(min(prices) / 5, max(prices) * 5))
        axes.xaxis.set_major_formatter("{x:.0e}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    return figure


def _add_legend(figure: Figure, handles: Sequence[Line2D]) -> None:
    """In as few rows as fit the figure's width."""
    for rows in range(1, len(handles) + 1):
        columns = math.ceil(len(handles) / rows)
        legend = figure.legend(handles=handles, loc="outside upper center", ncols=columns)
        if columns == 1 or legend.get_window_extent().width <= figure.bbox.width:
            return
        legend.remove()


def _methods(cells: Sequence[Cell]) -> list[str]:
    return list(dict.fromkeys(cell.method for cell in cells))


def _by_method(
    canvas: _Canvas, groups: dict[Group, list[Cell]], drawings: Sequence[Callable[..., None]]
) -> Figure | None:
    """A panel for each dataset, drawing and method. Those of one dataset share their scale."""
    rows = [(group, cells, draw) for group, cells in groups.items() for draw in drawings]
    if not rows:
        return None
    methods = _methods([cell for cells in groups.values() for cell in cells])
    across = min(_PANELS_ACROSS, len(methods))
    each = math.ceil(len(methods) / across) * across
    figure, panels = canvas.grid(each * len(rows), across, (2.6, 2.6))
    for index, (group, cells, draw) in enumerate(rows):
        row = panels[index * each : (index + 1) * each]
        for axes in row[1:]:
            axes.sharey(row[0])
        for cell in cells:
            axes = row[methods.index(cell.method)]
            draw(axes, canvas.summaries(cell), canvas.colours[cell.augmentation])
            axes.set_title(f"{canvas.study.group_title(group)}\n{METHODS.title(cell.method)}")
    for axes in (axes for axes in panels if not axes.lines):
        axes.set_axis_off()
    return figure
