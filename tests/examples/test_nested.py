import re


def test_a_served_project_answers_as_a_colony_of_another(run_example):
    printed = run_example("nested")
    assert "5 x kettle: {'possible': True, 'in_stock': 7}" in printed
    assert "2 x lamp: {'possible': False, 'in_stock': 1}" in printed
    ours, theirs = re.findall(r"evidence (\w+): 7 kettles, from colony '(\w+)', (.*)", printed)
    assert (ours[1], theirs[1]) == ("warehouse", "office")
    assert ours[0] != theirs[0]
    assert ours[2] == theirs[2]  # the inner answer's expiry binds the outer one
