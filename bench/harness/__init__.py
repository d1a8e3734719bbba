"""Media, servers, senders and reports that the benchmarks share."""
