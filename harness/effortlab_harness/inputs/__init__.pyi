# What `effortlab` may import from here. Each name is loaded when it is first used.

from .files import files_at as files_at
from .schema import follow as follow
from .typed_columns import TypedColumns as TypedColumns
from .typed_columns import take_rows as take_rows
