"""Speed and memory, each beside a peer in the same run. docs/internals/performance.md has the figures."""
