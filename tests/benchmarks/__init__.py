"""Speed beside the peers. Run with ``make bench``; no test times anything."""
