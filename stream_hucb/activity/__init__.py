"""What visitors did: the one history of each, and the one set of statistics for each item.

A visitor is a user or an anonymous session. An act is a click, an interaction or a user–item edge. Acts and
shows count here at once. Policies, retrieval and exclusions all read these arrays, and keep no copy.
"""
