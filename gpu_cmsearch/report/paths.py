"""The paths behind a hit, drawn across the two networks as in the CMsearch paper's figure 6."""

from pathlib import Path

from gpu_cmsearch.report.figure import new_figure, plain, save_figure
from gpu_cmsearch.search.explain import Explanation

_COLOURS = {"sequence": "#2a8a4a", "link": "#2b6cb0", "structure": "#c98a00"}
_FILLS = {"sequence": "#e3f4e8", "structure": "#fdf3d7"}
Node = tuple[str, str]  # A network and a protein. The query is the sequence with no name.


def plot_paths(explanation: Explanation, path: Path) -> None:
    """Draw sequences above and structures below, with edges as thick as the score they carry."""
    query: Node = ("sequence", "")
    edges: dict[tuple[Node, Node], tuple[str, float, float]] = {}
    depth = {query: 0}
    for route in explanation.paths:
        node = query
        for step in route.steps:
            following = ("sequence" if step.network == "sequence" else "structure", step.protein)
            carried = edges.get((node, following), ("", 0, 0))[2]
            edges[node, following] = step.network, step.weight, carried + route.share
            node = following
    for _ in edges:  # Paths merge but never loop, so this settles on the longest distances.
        for (start, end), (network, *_) in edges.items():
            depth[end] = max(depth.get(end, 0), depth[start] + (network != "link"))

    places, rows = _lay_out(depth)
    size = (2.0 * max(depth.values()) + 4, 1.2 + 0.7 * sum(rows.values()))
    figure, [[axes]] = new_figure(1, 1, size)
    for network, (low, high) in (
        ("sequence", (0, rows["sequence"])),
        ("structure", (-rows["structure"], 0)),
    ):
        axes.axhspan(low, high, color=_FILLS[network])
        axes.text(
            -0.55, high - 0.1, f"{network.capitalize()} network", color=_COLOURS[network], va="top"
        )
    axes.set(xlim=(-0.6, max(depth.values()) + 0.6), ylim=(-rows["structure"], rows["sequence"]))
    boxes = {}
    for node, place in places.items():
        special = node in (query, ("structure", explanation.target))
        style = {
            "boxstyle": "round",
            "fc": "white",
            "ec": _COLOURS[node[0]],
            "lw": 1 + 1.5 * special,
        }
        name = plain(node[1] or explanation.query)
        boxes[node] = axes.text(*place, name, ha="center", va="center", bbox=style, zorder=3)
    figure.draw_without_rendering()
    for (start, end), (network, weight, share) in edges.items():
        (x0, y0), (x1, y1) = places[start], places[end]
        bend = 0.2 if network == "link" or x1 - x0 > 1 else 0  # Around the nodes in between.
        arrow = {
            "arrowstyle": "-|>",
            "color": _COLOURS[network],
            "lw": 0.8 + 3 * share,
            "patchA": boxes[start].get_bbox_patch(),
            "patchB": boxes[end].get_bbox_patch(),
            "connectionstyle": f"arc3,rad={bend / max(x1 - x0, 1)}",
        }
        axes.annotate("", places[end], places[start], arrowprops=arrow, zorder=2)
        if network != "link":
            axes.text(
                (x0 + x1) / 2,
                (y0 + y1) / 2 + 0.08 - 3 * bend,
                f"{weight:.2g}",
                ha="center",
                va="bottom",
                size=8,
                zorder=4,
            )
    axes.set_title(
        plain(f"From {explanation.query} to {explanation.target} (numbers are edge weights)")
    )
    axes.set_axis_off()
    save_figure(figure, path)


def _lay_out(depth: dict[Node, int]) -> tuple[dict[Node, tuple[float, float]], dict[str, float]]:
    """Return each node's place, and the height of each network's band."""
    columns: dict[tuple[str, int], list[Node]] = {}
    for node, x in depth.items():
        columns.setdefault((node[0], x), []).append(node)
    rows = {
        network: 1.0
        + max((len(nodes) for key, nodes in columns.items() if key[0] == network), default=1)
        for network in _FILLS
    }
    places: dict[Node, tuple[float, float]] = {}
    for (network, x), nodes in columns.items():
        top = rows[network] if network == "sequence" else 0
        for number, node in enumerate(nodes, 1):
            places[node] = x, top - rows[network] * number / (len(nodes) + 1)
    return places, rows
