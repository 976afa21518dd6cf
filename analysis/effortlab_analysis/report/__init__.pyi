# What `effortlab` may import from here. Each name is loaded when it is first used.

from .cells import counted as counted
from .cells import dollars as dollars
from .cells import grid as grid
from .cells import listed as listed
from .cells import number as number
from .cells import places as places
from .cells import trading_days as trading_days
from .document import Figure as Figure
from .document import Report as Report
from .document import Table as Table
from .drawing import draw as draw
from .for_programs import as_json as as_json
from .record import refuse_pending as refuse_pending
from .write import summary as summary
from .write import write_report as write_report
