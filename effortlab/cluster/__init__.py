"""`run --dask`: workers buy shards of what the store lacks, and every record comes home.

`client` lists, divides and stores. `worker` is an ordinary run whose journal is also posted to the
`mailbox` on the scheduler, which outlives both a lost worker and a killed client.
"""
