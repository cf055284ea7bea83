"""Everything that can be asked of a project, once, for the command line, HTTP and the console."""

from colonyforge.api import calls as calls
from colonyforge.api import config as config
from colonyforge.api import drafts as drafts
from colonyforge.api import drift as drift
from colonyforge.api import evidence as evidence
from colonyforge.api import progress as progress
from colonyforge.api import proofs as proofs
from colonyforge.api import recall as recall
from colonyforge.api import replay as replay
from colonyforge.api import runs as runs
from colonyforge.api import search as search
from colonyforge.api import tokens as tokens
from colonyforge.api import traffic as traffic
from colonyforge.api.operations import OPERATIONS as OPERATIONS
from colonyforge.api.operations import Operation as Operation
from colonyforge.api.operations import Session as Session
