"""A capacity as YAML to paste, and its latency against load as text or SVG."""

import yaml

from colonyforge.governance.sizing.capacity import Capacity

_BAR = 44
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 40, 540, 290


def as_yaml(capacity: Capacity) -> str:
    """`limits` for colony.yaml, under the rest as comments."""
    lines = [
        f"target P95: {number(capacity.target_p95_ms)} ms",
        f"replicas: {capacity.replicas}",
        f"GPUs: {capacity.gpus}",
        f"cores: {capacity.cores}",
        f"peak: {number(capacity.peak_per_s, 2)} requests/s, whatever the wait",
        f"safe: {number(capacity.safe_per_s)} requests/s, within the target",
    ]
    # Not limits.memory, which caps address space: a process reserves far more than it uses.
    if capacity.replica_memory_mb:
        lines.append(f"memory: {capacity.replica_memory_mb} MB for each replica's container")
    lines.append("The limits are for each replica.")
    comments = "".join(f"# {line}\n" for line in lines)
    return comments + yaml.safe_dump({"limits": capacity.limits}, sort_keys=False).rstrip()


def as_text(capacity: Capacity) -> str:
    """A bar for each load. The part of it that is over the target is drawn differently."""
    top = max(capacity.target_p95_ms, *(latency for _, latency in capacity.curve))
    allowed = round(_BAR * capacity.target_p95_ms / top)
    lines = [f"requests/s    P95 ms  (= within {number(capacity.target_p95_ms)} ms, ! over it)"]
    for rate, latency in capacity.curve:
        length = round(_BAR * latency / top)
        over = max(1, length - allowed) if latency > capacity.target_p95_ms else 0
        mark = " safe limit" if rate == capacity.safe_per_s else ""
        bar = "=" * min(length, allowed) + "!" * over
        lines.append(f"{number(rate):>10}{number(latency):>10}  {bar}{mark}")
    return "\n".join(lines)


def as_svg(capacity: Capacity) -> str:
    top = 1.1 * max(capacity.target_p95_ms, *(latency for _, latency in capacity.curve))
    bottom, right = _TOP + _HEIGHT, _LEFT + _WIDTH

    def x(rate: float) -> float:
        return round(_LEFT + _WIDTH * rate / capacity.peak_per_s, 1)

    def y(latency: float) -> float:
        return round(bottom - _HEIGHT * latency / top, 1)

    def text(left: float, down: float, words: str, anchor: str = "middle") -> str:
        return f'<text x="{left}" y="{down}" text-anchor="{anchor}">{words}</text>'

    def path(steps: str, colour: str, style: str = "") -> str:
        return f'<path d="M{steps}" fill="none" stroke="{colour}" {style}/>'

    parts = []
    for step in range(6):
        rate, latency = capacity.peak_per_s * step / 5, top * step / 5
        parts.append(path(f"{_LEFT},{y(latency)}H{right}", "#ddd"))
        parts.append(text(_LEFT - 8, y(latency) + 4, number(latency), "end"))
        parts.append(text(x(rate), bottom + 18, number(rate)))
    curve = " ".join(f"{x(rate)},{y(latency)}" for rate, latency in capacity.curve)
    target, safe = y(capacity.target_p95_ms), x(capacity.safe_per_s)
    side = "start" if capacity.safe_per_s < capacity.peak_per_s / 2 else "end"
    parts += [
        path(f"{_LEFT},{target}H{right}", "#c0392b", 'stroke-dasharray="6 4"'),
        path(f"{safe},{_TOP}V{bottom}", "#1e8449", 'stroke-dasharray="6 4"'),
        path(curve, "#1f5fa8", 'stroke-width="2"'),
        text(right, target - 6, f"target {number(capacity.target_p95_ms)} ms", "end"),
        text(safe, _TOP - 8, f"safe limit {number(capacity.safe_per_s)}/s", side),
        text(_LEFT + _WIDTH / 2, bottom + 38, "requests a second"),
        text(_LEFT - 8, _TOP - 14, "P95 ms", "end"),
    ]
    head = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 380" font-family="sans-serif" '
        'font-size="12"><title>Latency against load</title>'
        '<rect width="640" height="380" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def number(value: float, digits: int = 3) -> str:
    """A few significant digits, or every whole one."""
    return f"{value:.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"
