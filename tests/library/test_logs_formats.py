import gzip
from pathlib import Path

import pytest

from benchmarks.logs_products import FORMATS, tell
from tests.library.test_logs import INTRUDER, accepted, guesses, logs, syslog, text_of


@pytest.mark.parametrize("name", FORMATS)
async def test_an_intrusion_is_the_one_alarm_in_a_products_log_rotated_out_of_order(name):
    text, planted = tell(name, 4000, attack=True)
    lines = text.splitlines()
    header = lines[:1] if name == "iis" else []
    half = len(lines) // 2
    new, old = [*header, *lines[half:]], lines[:half]
    Path("new").write_text("\n".join([*new, ""]), encoding="utf-8")
    Path("old.gz").write_bytes(gzip.compress("\n".join([*old, ""]).encode()))

    report, _ = await logs(file=["new", "old.gz"])

    [alarm] = [one for one in report.findings if one.severity in ("high", "critical")]
    places = [n - len(new) if n > len(new) else n - len(header) + half for n in alarm.lines]
    assert {planted.get(place) for place in places} == set(planted.values())
    for step in alarm.timeline:
        assert step.time
        assert (new if step.file == "new" else old)[step.line - 1].startswith(step.text)
    guessing = [one.title for one in report.findings if one.title.startswith("Password guessing")]
    assert all(" 185." in title or " 2ab9:" in title for title in guessing)
    assert report.lines == len(new) + len(old)
    assert bool(report.notes) == (name == "kubernetes")  # which records no logins


async def test_a_stack_trace_tells_of_no_deed():
    frame = "\tat com.example.admin.RoleService.addPermission(RoleService.java:41)"
    chain = [*guesses(), accepted(90, "carla", INTRUDER), syslog(90.1, f"app[3]: {frame}")]
    [finding] = (await logs(text=text_of(chain)))[0].findings
    assert [step.stage for step in finding.timeline] == ["failed logins", "successful login"]


async def test_a_visitor_on_ipv6_who_meets_missing_pages_is_not_probing():
    row = '2001:db8::7 - - [03/Mar/2025:10:00:00 +0000] "GET /item/{} HTTP/1.1" {} 9\n'
    pages = [
        row.format(f"{a}{b}", 200 if b != "z" else 404)
        for a in "abcdefghijklmnopqr"
        for b in "wxyz"
    ]
    assert (await logs(text="".join(pages)))[0].findings == []


async def test_chinese_messages_keep_their_words_in_templates():
    report, _ = await logs(text=tell("chinese", 500, attack=True)[0])
    messages = {one.template.partition("] ")[2] for one in report.templates}
    assert {"用户<*>登录成功，来源IP：<*>", "用户<*>关闭了审计日志，来源IP：<*>"} <= messages


async def test_a_time_in_seconds_is_printed_as_a_date():
    report, _ = await logs(text=tell("auditd", 4000, attack=True)[0])
    assert "2025-12-30 19:00:00 UTC  successful login" in report.render({})


@pytest.mark.parametrize(
    ("line", "note"),
    [
        ("Mar  3 10:00:00 gate: 10.0.0.4 is through", "No line was recognised"),
        (
            "day 7: Accepted password for ana from 10.0.0.4 port 1",
            "times in text could not be read",
        ),
    ],
)
async def test_a_log_that_was_not_understood_is_not_passed_as_safe(line, note):
    report, _ = await logs(text=line)
    assert len(report.notes) == 1
    assert note in report.render({})


async def test_missing_pictures_do_not_turn_a_mistyped_password_into_an_attack():
    row = '198.51.100.4 - - [03/Mar/2025:10:00:00 +0000] "{} HTTP/1.1" {} 9\n'
    rows = [(f"GET /{name}", 404) for name in ("favicon.ico", "app.js.map", "logo.png")]
    rows += [("POST /login", 401)] * 3 + [("POST /login", 302)]
    assert (await logs(text="".join(row.format(*cells) for cells in rows)))[0].findings == []
