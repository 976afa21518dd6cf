# What `effortlab` may import from here. Each name is loaded when it is first used.

from .compact import compact_store as compact_store
from .database import Connection as Connection
from .database import engine as engine
from .database import file_literal as file_literal
from .database import literal as literal
from .database import transaction as transaction
from .extract import extract_run as extract_run
from .handoffs import Handoff as Handoff
from .handoffs import close_handoff as close_handoff
from .handoffs import write_down as write_down
from .history import history_of as history_of
from .journal import Sink as Sink
from .journal import encode as encode
from .journal import new_writer as new_writer
from .layout import Layout as Layout
from .merge import merge_store as merge_store
from .queries import records as records
from .queries import spend as spend
from .reader import connect as connect
from .results import LONG_COLUMNS as LONG_COLUMNS
from .results import accepted_text as accepted_text
from .results import with_replies as with_replies
from .segments import rows_in as rows_in
from .spool import JoinedRows as JoinedRows
