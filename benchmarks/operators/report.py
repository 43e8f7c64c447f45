"""The GPU benchmark's tables and chart."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

Row = dict[str, Any]
PEERS = ("eager", "compile", "cuBLAS")
COLOURS = {"dualimpl": "#1f6feb", "best peer": "#d9822b", "eager": "#8c959f"}


def write(results: dict[str, Any], folder: Path) -> None:
    rows = [_with_floor(row, results) for row in results["rows"]]
    summary = "\n".join([*_summary(rows), "", *_others(results)])
    (folder / "operators-gpu.md").write_text("\n".join([summary, "", *_cases(rows), ""]))
    print(summary)
    _chart(
        [row for row in rows if "eager" in row["seconds"]], results["device"], folder / "operators-gpu.svg"
    )


def _with_floor(row: Row, results: dict[str, Any]) -> Row:
    """The floor is the time to move the bytes, or to do the arithmetic if that is longer."""
    rate = results["peak flops"].get(row["dtype"])
    floor = max(row["bytes"] / results["bandwidth"], row["flops"] / rate if rate else 0)
    times = [row["seconds"][name] for name in PEERS if name in row["seconds"]]
    return row | {"floor": floor, "seconds": row["seconds"] | ({"best peer": min(times)} if times else {})}


def _groups(rows: list[Row]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row["group"].partition(":")[0], []).append(row)
    for row in rows:
        if ":" in row["group"]:
            groups.setdefault(row["group"], []).append(row)
        if row["group"] == "data movement":
            groups.setdefault(row["operator"], []).append(row)
    return groups


def _summary(rows: list[Row]) -> list[str]:
    def share(group: list[Row], name: str) -> str:
        shares = [row["floor"] / row["seconds"][name] for row in group if name in row["seconds"]]
        return f"{geometric_mean(shares):.0%}" if shares and "classic" not in group[0]["seconds"] else ""

    def lead(group: list[Row], rival: str, ours: str = "dualimpl") -> str:
        leads = [s[rival] / s[ours] for s in (row["seconds"] for row in group) if rival in s and ours in s]
        return f"{geometric_mean(leads):.2f}x ({min(leads):.2f}x)" if leads else ""

    header = ["geometric mean (worst case)", "cases", "share of floor", "eager's", "best peer's"]
    header += [
        "over eager",
        "over best peer",
        "mma.sync over best peer",
        "portable over eager",
        "over classic",
    ]
    body = [
        [
            name,
            len(group),
            *(share(group, contender) for contender in ("dualimpl", "eager", "best peer")),
            *(lead(group, "eager"), lead(group, "best peer"), lead(group, "best peer", "mma.sync")),
            lead(group, "eager", "portable"),
            lead(group, "classic"),
        ]
        for name, group in _groups(rows).items()
    ]
    return _table(header, body)


def _cases(rows: list[Row]) -> list[str]:
    names = ("dualimpl", "mma.sync", "portable", "classic", *PEERS)
    body = [
        [
            row["name"],
            *(f"{1e6 * s:.1f}" if s else "" for s in (row["floor"], *map(row["seconds"].get, names))),
        ]
        for row in rows
    ]
    return _table(["microseconds", "floor", *names], body)


def _others(results: dict[str, Any]) -> list[str]:
    def brief(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {brief(inner)}" for key, inner in value.items())
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return [f"- {key}: {brief(value)}" for key, value in results.items() if key != "rows"]


def _table(header: list[str], body: list[list[Any]]) -> list[str]:
    return ["| " + " | ".join(map(str, cells)) + " |" for cells in (header, ["---"] * len(header), *body)]


def _chart(rows: list[Row], device: str, path: Path) -> None:
    """A dot for each case and a bar for their geometric mean."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups = {
        name: group for name, group in _groups(rows).items() if name != "data movement" and ":" not in name
    }
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for lane, (name, colour) in enumerate(COLOURS.items()):
        for place, group in enumerate(groups.values()):
            shares = [100 * row["floor"] / row["seconds"][name] for row in group]
            y = place + 0.27 * (lane - 1)
            axes.barh(
                y, geometric_mean(shares), 0.25, color=colour, alpha=0.45, label=None if place else name
            )
            axes.plot(shares, [y] * len(shares), ".", color=colour, markersize=4)
    axes.axvline(100, color="black", linewidth=0.8)
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.set_xlabel("speed, as a percentage of the floor's (bars: geometric mean; dots: cases)")
    axes.set_title(f"Tuned operators on an {device}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
