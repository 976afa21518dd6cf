# What `effortlab` may import from here. Each name is loaded when it is first used.

from .spreadsheet import print_csv as print_csv
from .spreadsheet import write_csv as write_csv
from .threads import in_threads as in_threads
