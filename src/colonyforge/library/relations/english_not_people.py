"""Places, peoples and firms to which the press gives friends, neighbours and things to say."""

_NAMES = """
    Afghanistan Africa America Argentina Asia Australia Austria Bangladesh Belarus Belgium Brazil
    Britain Canada Chile China Colombia Cuba Denmark Egypt England Ethiopia Europe Finland France
    Germany Greece Hungary Indonesia Iran Iraq Ireland Italy Japan Kenya Korea Lebanon Mexico
    Morocco Netherlands Nigeria Norway Pakistan Peru Poland Portugal Prussia Romania Russia Scotland
    Serbia Singapore Spain Sweden Switzerland Syria Taiwan Thailand Turkey Ukraine Venezuela Vietnam
    Amsterdam Athens Beijing Berlin Boston Brussels Cairo Chicago Delhi Dublin Hollywood Kyiv Madrid
    Moscow Ottawa Rome Seattle Seoul Shanghai Tehran Tokyo Toronto Venice Vienna Warsaw
    California Florida Ohio Texas
    American British Chinese European German Italian Japanese Russian Spanish
    Amazon Apple Boeing Facebook Google Intel Microsoft Netflix Nokia Reuters Samsung Toyota Uber
"""
NOT_PEOPLE = frozenset(_NAMES.split())
