FORGE = """
    from colonyforge import Context, forge

    @forge(evidence=["bill"])
    def total(ctx: Context) -> int:
        return ctx.evidence["bill"]["amount"]
"""


def test_required_evidence_can_be_brought_from_the_command_line(colony, write, tmp_path):
    write("colonies/desk/forges/total.py", FORGE)
    assert "colony ledger record" in colony("run", "total", cwd=tmp_path).stderr
    assert colony("ledger", "record", "bill", "{amount: 5}", cwd=tmp_path).returncode == 2
    bill = colony("ledger", "record", "bill", '{"amount": 5}', cwd=tmp_path).stdout.strip()
    assert colony("run", "total", "--evidence", f"bill={bill}", cwd=tmp_path).stdout == "5\n"
