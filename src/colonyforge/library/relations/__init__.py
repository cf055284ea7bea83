"""The built-in `relations` forge."""

from colonyforge.library.relations.forge import relations
from colonyforge.library.relations.result import Graph, Person, Relation

__all__ = ["Graph", "Person", "Relation", "relations"]
