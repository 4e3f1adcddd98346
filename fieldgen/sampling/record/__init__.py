"""What a whole record of fields says, and a generator need not learn: its cycle, its trend and its values.

A record is read a batch at a time. The generator is shown some of its anomalies, and its samples get the
cycle and the trend of their dates, and then the record's bounds.
"""
